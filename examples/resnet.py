"""Classify a photograph with ResNet-18: python examples/resnet.py [PICTURE]"""

import json
import sys

from scipy.special import softmax

import vkiln
from vkiln.bench.resnet import layers, network, photo, weights

try:
    images = photo.crops(sys.argv[1] if len(sys.argv) > 1 else photo.CAT)  # (1, 224, 224, 3) in f16
    with vkiln.Device() as dev:
        net = network.ResNet18(dev, layers.fold(weights.load()))
        chances = softmax(net(dev.array(images))[0])
    # timm's model comes without the names of ImageNet's classes. This one's settings list them.
    names = json.loads(weights.download("microsoft/resnet-50", "config.json").read_bytes())["id2label"]
except vkiln.Error as error:
    sys.exit(str(error))

for index in chances.argsort()[::-1][:5]:
    print(f"{chances[index]:6.1%}  {names[str(index)]}")

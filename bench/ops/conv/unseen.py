"""Layers of public networks that are only reported on. Fit no tile rule or cost model to them.

The networks are timm 1.0.32's, at their default image size and batch 32. docs/benchmarks.md gives the rule
that picked the layers.
"""

UNSEEN = [
    # mobilenetv2_100
    "mb32ic144ih56oc24kh1",
    "mb32ic576ih7oc160kh1",
    "g144mb32ic144ih56oc144kh3sh2ph1",
    "g576mb32ic576ih14oc576kh3ph1",
    # efficientnet_b0
    "mb32ic144ih28oc40kh1",
    "mb32ic672ih7oc192kh1",
    "g144mb32ic144ih56oc144kh5sh2ph2",
    "g672mb32ic672ih14oc672kh5sh2ph2",
    # resnext50_32x4d
    "mb32ic256ih28oc512kh1",
    "mb32ic1024ih7oc2048kh1",
    "g32mb32ic256ih56oc256kh3sh2ph1",
    "g32mb32ic1024ih14oc1024kh3sh2ph1",
    # convnext_tiny, with conv_mlp=True
    "mb32ic384ih56oc96kh1",
    "mb32ic768ih7oc3072kh1",
    "mb32ic96ih56oc192kh2sh2",
    "mb32ic384ih14oc768kh2sh2",
    # densenet121
    "mb32ic448ih28oc128kh1",
    "mb32ic576ih7oc128kh1",
    "mb32ic128ih28oc32kh3ph1",
    "mb32ic128ih7oc32kh3ph1",
    # inception_v3
    "mb32ic256ih35oc64kh1",
    "mb32ic1280ih8oc192kh1",
    "mb32ic96ih35oc96kh3ph1",
    "mb32ic192ih17oc192kh7ph3iw17kw1",
    # darknet53, the backbone of YOLOv3
    "mb32ic128ih64oc64kh1",
    "mb32ic512ih16oc256kh1",
    "mb32ic32ih128oc64kh3ph1",
    "mb32ic256ih16oc512kh3ph1",
]

# The public names, one to a line. Type checkers read this file, and so does __init__.py.

from vkiln.bench.core.case import Case as Case
from vkiln.bench.core.interval import Interval as Interval
from vkiln.bench.core.pocl.reference import PoCL as PoCL
from vkiln.build_tools.tool import scons_tool as scons_tool
from vkiln.kernels.conv.host import Conv2d as Conv2d
from vkiln.kernels.convert.host import Convert as Convert
from vkiln.kernels.mlp.host import MLP as MLP
from vkiln.kernels.pool.host import Pool2d as Pool2d
from vkiln.kernels.postops.chain import Chain as Chain
from vkiln.kernels.postops.host import PostOps as PostOps
from vkiln.kernels.reduce.host import Reduce as Reduce
from vkiln.runtime.array import Array as Array
from vkiln.runtime.call import Call as Call
from vkiln.runtime.device import Device as Device
from vkiln.runtime.device import list_devices as list_devices
from vkiln.runtime.driver.errors import ClosedError as ClosedError
from vkiln.runtime.driver.errors import DeviceLostError as DeviceLostError
from vkiln.runtime.driver.errors import DriverError as DriverError
from vkiln.runtime.driver.errors import NoDeviceError as NoDeviceError
from vkiln.runtime.driver.errors import OutOfMemoryError as OutOfMemoryError
from vkiln.runtime.driver.errors import ValidationError as ValidationError
from vkiln.runtime.driver.errors import WaitTimeoutError as WaitTimeoutError
from vkiln.runtime.driver.info import DeviceInfo as DeviceInfo
from vkiln.runtime.driver.info import Heap as Heap
from vkiln.runtime.driver.info import MatrixShape as MatrixShape
from vkiln.runtime.errors import ArgumentError as ArgumentError
from vkiln.runtime.errors import AssumptionError as AssumptionError
from vkiln.runtime.errors import Error as Error
from vkiln.runtime.errors import SliceError as SliceError
from vkiln.runtime.errors import UnsupportedError as UnsupportedError
from vkiln.runtime.graph import Graph as Graph
from vkiln.runtime.image import Image as Image
from vkiln.runtime.kernel import Kernel as Kernel
from vkiln.runtime.library import Library as Library
from vkiln.runtime.library import Shader as Shader
from vkiln.runtime.library import VariantError as VariantError
from vkiln.runtime.library_format import LibraryError as LibraryError
from vkiln.runtime.reflection import InvalidShaderError as InvalidShaderError
from vkiln.runtime.sampler import Sampler as Sampler
from vkiln.runtime.stream import Pending as Pending
from vkiln.runtime.stream import Stream as Stream
from vkiln.runtime.work import Steps as Steps
from vkiln.runtime.work import Work as Work

__version__: str

"""A Vulkan instance, with the validation layer if asked."""

from vkiln.runtime.driver.api import (
    INSTALL_A_DRIVER,
    NULL,
    Functions,
    Handle,
    chain,
    check,
    enumerate_all,
    ffi,
    lib,
    text,
    vk,
)
from vkiln.runtime.driver.errors import NoDeviceError
from vkiln.runtime.errors import UnsupportedError

API_VERSION = vk.VK_MAKE_VERSION(1, 3, 0)  # the newest version that vkiln uses; devices need only 1.2
_LAYER = "VK_LAYER_KHRONOS_validation"
_PORTABILITY = "VK_KHR_portability_enumeration"
_BOOLEANS = ffi.new("VkBool32[]", [False, True])
_LAYER_SETTINGS = [
    vk.VkLayerSettingEXT(_LAYER, name, vk.VK_LAYER_SETTING_TYPE_BOOL32_EXT, 1, _BOOLEANS + value)
    for name, value in [
        ("validate_sync", True),
        ("syncval_shader_accesses_heuristic", True),  # needed to see hazards between dispatches
        ("enable_message_limit", False),  # by default a repeated error stops being reported
    ]
]


class Instance:
    """A VkInstance. With `validate`, the layer's error messages collect in `messages`."""

    def __init__(self, validate: bool) -> None:
        self.messages: list[str] = []  # validation errors that have not been raised yet
        self._messenger = NULL
        offered = {
            text(e.extensionName) for e in enumerate_all(lib.vkEnumerateInstanceExtensionProperties, NULL)
        }
        extensions = [_PORTABILITY] if _PORTABILITY in offered else []
        application = vk.VkApplicationInfo(pEngineName="vkiln", apiVersion=API_VERSION)
        settings = [vk.VkLayerSettingsCreateInfoEXT(pSettings=_LAYER_SETTINGS)] if validate else []
        info = vk.VkInstanceCreateInfo(
            pNext=chain(*settings),
            flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if extensions else 0,
            pApplicationInfo=application,
            ppEnabledLayerNames=[_LAYER] if validate else [],
            ppEnabledExtensionNames=extensions + ["VK_EXT_debug_utils"] * validate,
        )
        handle = ffi.new("VkInstance*")
        result = lib.vkCreateInstance(ffi.addressof(info), NULL, handle)
        if result == vk.VK_ERROR_INCOMPATIBLE_DRIVER:
            raise NoDeviceError(f"No Vulkan driver was found. {INSTALL_A_DRIVER}")
        if result == vk.VK_ERROR_LAYER_NOT_PRESENT:
            raise UnsupportedError(
                "validate=True needs the Khronos validation layer, which is missing or did not load. "
                "Run `vkiln setup`; VK_LOADER_DEBUG=error shows why a layer does not load."
            )
        check(result, "starting Vulkan")
        self.handle = handle[0]
        self.functions = Functions(lib.vkGetInstanceProcAddr, self.handle)
        if validate:
            self._listen()

    def _listen(self) -> None:
        messages = self.messages

        def collect(severity: int, kind: int, data: Handle, user: Handle) -> int:
            messages.append(text(data.pMessage))
            return 0

        info = vk.VkDebugUtilsMessengerCreateInfoEXT(
            messageSeverity=vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
            messageType=vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        )
        info.pfnUserCallback = self._callback = ffi.callback("PFN_vkDebugUtilsMessengerCallbackEXT", collect)
        handle = ffi.new("VkDebugUtilsMessengerEXT*")
        result = self.functions.vkCreateDebugUtilsMessengerEXT(self.handle, ffi.addressof(info), NULL, handle)
        check(result, "starting validation")
        self._messenger = handle[0]

    def physical_devices(self) -> list[Handle]:
        count = ffi.new("uint32_t*")
        if lib.vkEnumeratePhysicalDevices(self.handle, count, NULL) < 0 or not count[0]:
            raise NoDeviceError(f"No Vulkan device was found. {INSTALL_A_DRIVER}")
        return enumerate_all(lib.vkEnumeratePhysicalDevices, self.handle)

    def destroy(self) -> None:
        if self._messenger != NULL:
            self.functions.vkDestroyDebugUtilsMessengerEXT(self.handle, self._messenger, NULL)
        lib.vkDestroyInstance(self.handle, NULL)

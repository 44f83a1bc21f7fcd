/* Runs an exported shader through plain Vulkan. The layout, the constants and the workgroup size all come from
   the exported tables, so the shader can change them without an edit here. */
#pragma once
#include <vulkan/vulkan.h>

#include "shaders.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { PUSH_BYTES = 128 };

typedef struct {
    VkDescriptorSetLayout set_layout;
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkDescriptorPool pool;
    VkDescriptorSet set;
} Kernel;

typedef struct {
    VkBuffer buffer;
    VkDeviceMemory memory;
    float *values;
} Array;

/* Ends the program, unless the condition holds. */
void require(int holds, const char *what);

VkPhysicalDevice open_device(void);
Kernel create_kernel(const shaders_shader *shader);
/* Makes an array that the host can reach, and gives it to the binding called `name`. */
Array bind_array(const shaders_shader *shader, const Kernel *kernel, const char *name, size_t count);
/* Copies a value to the place of the push constant called `name`, in a block of PUSH_BYTES. */
void set_push_constant(const shaders_shader *shader, char *block, const char *name, const void *value);
/* Runs the kernel, and waits for it. */
void dispatch(const shaders_shader *shader, const Kernel *kernel, const char *push_constants, const uint32_t groups[3]);

void destroy_array(const Array *array);
void destroy_kernel(const Kernel *kernel);
void close_device(void);

#ifdef __cplusplus
}
#endif

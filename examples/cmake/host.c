#include "host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 16 /* bindings, constants or queue families */ };

#define CHECK(call) require((call) >= VK_SUCCESS, #call)

void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "Failed: %s\n", what);
    exit(1);
}

static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;
static uint32_t family;

VkPhysicalDevice open_device(void) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
    CHECK(vkCreateInstance(&info, NULL, &instance));
    uint32_t count = 1;
    CHECK(vkEnumeratePhysicalDevices(instance, &count, &physical));
    require(count == 1, "finding a device");

    VkQueueFamilyProperties families[MOST];
    count = MOST;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
    require(family < count, "finding a compute queue");

    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueFamilyIndex = family, .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device_info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue};
    CHECK(vkCreateDevice(physical, &device_info, NULL, &device));
    return physical;
}

Kernel create_kernel(const shaders_shader *shader) {
    Kernel kernel;
    /* This host enables no features. A larger one would enable those listed, or pick another variant. */
    require(!shader->features[0], shader->features[0]);
    require(shader->binding_count <= MOST && shader->constant_count <= MOST, "fitting the tables");
    VkDescriptorSetLayoutBinding bindings[MOST];
    VkDescriptorPoolSize sizes[MOST];
    for (uint32_t i = 0; i < shader->binding_count; i++) {
        const shaders_binding *b = &shader->bindings[i];
        require(b->set == 0, "using one descriptor set");
        bindings[i] = (VkDescriptorSetLayoutBinding){b->binding, b->type, b->count, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
        sizes[i] = (VkDescriptorPoolSize){b->type, b->count};
    }
    VkDescriptorSetLayoutCreateInfo set_info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = shader->binding_count, .pBindings = bindings};
    CHECK(vkCreateDescriptorSetLayout(device, &set_info, NULL, &kernel.set_layout));
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, shader->push_constant_size};
    VkPipelineLayoutCreateInfo layout_info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1, .pSetLayouts = &kernel.set_layout,
        .pushConstantRangeCount = range.size > 0, .pPushConstantRanges = &range};
    CHECK(vkCreatePipelineLayout(device, &layout_info, NULL, &kernel.layout));

    VkSpecializationMapEntry entries[MOST];
    uint64_t values[MOST];
    for (uint32_t i = 0; i < shader->constant_count; i++) {
        const shaders_constant *c = &shader->constants[i];
        entries[i] = (VkSpecializationMapEntry){c->id, i * sizeof *values, c->size};
        values[i] = c->bits;
    }
    VkSpecializationInfo constants = {shader->constant_count, entries, shader->constant_count * sizeof *values, values};
    VkShaderModuleCreateInfo module_info = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = shader->size, .pCode = shader->code};
    VkComputePipelineCreateInfo info = {.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = kernel.layout,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = shader->entry, .pSpecializationInfo = &constants}};
    CHECK(vkCreateShaderModule(device, &module_info, NULL, &info.stage.module));
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &kernel.pipeline));
    vkDestroyShaderModule(device, info.stage.module, NULL);

    VkDescriptorPoolCreateInfo pool_info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = 1, .poolSizeCount = shader->binding_count, .pPoolSizes = sizes};
    CHECK(vkCreateDescriptorPool(device, &pool_info, NULL, &kernel.pool));
    VkDescriptorSetAllocateInfo allocation = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = kernel.pool, .descriptorSetCount = 1, .pSetLayouts = &kernel.set_layout};
    CHECK(vkAllocateDescriptorSets(device, &allocation, &kernel.set));
    return kernel;
}

Array bind_array(const shaders_shader *shader, const Kernel *kernel, const char *name, size_t count) {
    Array array;
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = count * sizeof(float), .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT};
    CHECK(vkCreateBuffer(device, &info, NULL, &array.buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, array.buffer, &needs);
    VkPhysicalDeviceMemoryProperties memory;
    vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    const VkMemoryPropertyFlags mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    uint32_t type = 0; /* Vulkan promises that there is one */
    while (!(needs.memoryTypeBits >> type & 1) || (memory.memoryTypes[type].propertyFlags & mappable) != mappable) type++;
    VkMemoryAllocateInfo allocation = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs.size, type};
    CHECK(vkAllocateMemory(device, &allocation, NULL, &array.memory));
    CHECK(vkBindBufferMemory(device, array.buffer, array.memory, 0));
    void *mapped;
    CHECK(vkMapMemory(device, array.memory, 0, VK_WHOLE_SIZE, 0, &mapped));
    array.values = mapped;

    uint32_t i = 0;
    while (i < shader->binding_count && strcmp(shader->bindings[i].name, name) != 0) i++;
    require(i < shader->binding_count, name);
    VkWriteDescriptorSet write = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET, .dstSet = kernel->set,
        .dstBinding = shader->bindings[i].binding, .descriptorCount = 1, .descriptorType = shader->bindings[i].type,
        .pBufferInfo = &(VkDescriptorBufferInfo){array.buffer, 0, VK_WHOLE_SIZE}};
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
    return array;
}

void set_push_constant(const shaders_shader *shader, char *block, const char *name, const void *value) {
    require(shader->push_constant_size <= PUSH_BYTES, "fitting the push constants");
    uint32_t i = 0;
    while (i < shader->push_constant_count && strcmp(shader->push_constants[i].name, name) != 0) i++;
    require(i < shader->push_constant_count, name);
    memcpy(block + shader->push_constants[i].offset, value, shader->push_constants[i].size);
}

void dispatch(const shaders_shader *shader, const Kernel *kernel, const char *push_constants, const uint32_t groups[3]) {
    VkCommandPool pool;
    VkCommandPoolCreateInfo pool_info = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .queueFamilyIndex = family};
    CHECK(vkCreateCommandPool(device, &pool_info, NULL, &pool));
    VkCommandBuffer commands;
    VkCommandBufferAllocateInfo allocation = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool, .commandBufferCount = 1};
    CHECK(vkAllocateCommandBuffers(device, &allocation, &commands));

    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    CHECK(vkBeginCommandBuffer(commands, &begin));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel->layout, 0, 1, &kernel->set, 0, NULL);
    vkCmdPushConstants(commands, kernel->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, shader->push_constant_size, push_constants);
    vkCmdDispatch(commands, groups[0], groups[1], groups[2]);
    VkMemoryBarrier to_host = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_SHADER_WRITE_BIT, VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &to_host, 0, NULL, 0, NULL);
    CHECK(vkEndCommandBuffer(commands));

    VkQueue queue;
    vkGetDeviceQueue(device, family, 0, &queue);
    VkSubmitInfo submit = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
    CHECK(vkQueueSubmit(queue, 1, &submit, VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));
    vkDestroyCommandPool(device, pool, NULL);
}

void destroy_array(const Array *array) {
    vkDestroyBuffer(device, array->buffer, NULL);
    vkFreeMemory(device, array->memory, NULL);
}


void destroy_kernel(const Kernel *kernel) {
    vkDestroyDescriptorPool(device, kernel->pool, NULL);
    vkDestroyPipeline(device, kernel->pipeline, NULL);
    vkDestroyPipelineLayout(device, kernel->layout, NULL);
    vkDestroyDescriptorSetLayout(device, kernel->set_layout, NULL);
}

void close_device(void) {
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
}

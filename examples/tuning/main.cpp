// Sums the rows of a matrix with the winner for this device and this size: row_sums ROWS COLUMNS
#include <cstdio>
#include <string>

#include "host.h"

// Another device's winner may ask for more than this one has. This host enables no features.
static int can_run(const shaders_shader *shader, void *context) {
    const auto &limits = *static_cast<const VkPhysicalDeviceLimits *>(context);
    const uint32_t *size = shader->workgroup_size;
    for (int axis = 0; axis < 3; axis++)
        if (size[axis] > limits.maxComputeWorkGroupSize[axis]) return false;
    return !shader->features[0] && size[0] * size[1] * size[2] <= limits.maxComputeWorkGroupInvocations &&
           shader->shared_memory_size <= limits.maxComputeSharedMemorySize;
}

static shaders_dispatch choose(VkPhysicalDevice physical, uint32_t rows, uint32_t columns) {
    VkPhysicalDeviceSubgroupProperties subgroups = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &subgroups};
    vkGetPhysicalDeviceProperties2(physical, &all);
    auto &is = all.properties;
    shaders_device device = {is.vendorID, is.deviceID, is.driverVersion, subgroups.subgroupSize, can_run, &is.limits};

    std::string problem = std::to_string(rows) + "x" + std::to_string(columns);
    shaders_match match;
    const shaders_winner *winner = shaders_best(problem.c_str(), &device, &match);
    if (!winner) {
        std::puts("not tuned: the first variant");
        return {shaders_find("row_sums", ""), {rows, 1, 1}, 0};
    }
    std::printf("tuned on %s device: UNROLL=%s\n", match >= shaders_match_same_device ? "this" : "another",
                shaders_config(winner, "UNROLL")->text);
    return winner->dispatches[0];
}

int main(int argc, char **argv) {
    require(argc == 3, "reading ROWS and COLUMNS");
    const uint32_t rows = std::stoul(argv[1]), columns = std::stoul(argv[2]);
    const shaders_dispatch chosen = choose(open_device(), rows, columns);
    const shaders_shader *shader = chosen.shader;

    Kernel kernel = create_kernel(shader);
    const size_t count = size_t{rows} * columns;
    Array x = bind_array(shader, &kernel, "x", count), y = bind_array(shader, &kernel, "y", rows);
    for (size_t i = 0; i < count; i++) x.values[i] = i % 7;
    char push_constants[PUSH_BYTES] = {};
    set_push_constant(shader, push_constants, "columns", &columns);
    dispatch(shader, &kernel, push_constants, chosen.groups);

    double sum = 0;
    for (uint32_t row = 0; row < rows; row++) sum += y.values[row];
    std::printf("sum(y) = %.0f, in workgroups of %u\n", sum, shader->workgroup_size[0]);

    destroy_array(&x);
    destroy_array(&y);
    destroy_kernel(&kernel);
    close_device();
}

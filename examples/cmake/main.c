/* Runs y -= 2x. host.c has the Vulkan calls. */
#include <stdio.h>

#include "host.h"

enum { COUNT = 1000 };

int main(void) {
    const shaders_shader *shader = shaders_get_axpy(shaders_axpy_sign_minus);
    open_device();
    Kernel kernel = create_kernel(shader);
    Array x = bind_array(shader, &kernel, "x", COUNT), y = bind_array(shader, &kernel, "y", COUNT);
    for (int i = 0; i < COUNT; i++) {
        x.values[i] = (float)i;
        y.values[i] = 1;
    }
    char push_constants[PUSH_BYTES] = {0};
    set_push_constant(shader, push_constants, "n", &(uint32_t){COUNT});
    set_push_constant(shader, push_constants, "a", &(float){2});
    uint32_t groups[3] = {(COUNT + shader->workgroup_size[0] - 1) / shader->workgroup_size[0], 1, 1};
    dispatch(shader, &kernel, push_constants, groups);

    double sum = 0;
    for (int i = 0; i < COUNT; i++) sum += y.values[i];
    printf("sum(y) = %.0f, in workgroups of %u\n", sum, shader->workgroup_size[0]);

    destroy_array(&x);
    destroy_array(&y);
    destroy_kernel(&kernel);
    close_device();
    return 0;
}

kernel void paint(write_only image2d_t picture) { write_imagef(picture, (int2)(0), (float4)(1)); }

/* An OpenCL driver with one device. It makes contexts, and computes nothing. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *table[256];
static struct { void **table; } platform = {table}, device = {table}, object = {table};

static int give(const void *value, size_t size, void *out, size_t *size_out) {
    if (out) memcpy(out, value, size);
    if (size_out) *size_out = size;
    return 0;
}
#define TEXT(text) give(text, sizeof text, out, size_out)
#define VALUE(type, value) give(&(type){value}, sizeof(type), out, size_out)

static int platform_info(void *self, unsigned key, size_t room, void *out, size_t *size_out) {
    return key == 0x0901 ? TEXT(VERSION) : key == 0x0904 ? TEXT("cl_khr_icd") : TEXT("Stand-in");
}

static int device_ids(void *self, uint64_t types, unsigned room, void **out, unsigned *count) {
    if (count) *count = types & (TYPE | 1) ? 1 : 0;
    if (out) *out = &device;
    return types & (TYPE | 1) ? 0 : -1;
}

static int device_info(void *self, unsigned key, size_t room, void *out, size_t *size_out) {
    if (key == 0x1000) return VALUE(uint64_t, TYPE);
    if (key == 0x1031) return VALUE(void *, &platform);
    return key == 0x102F ? TEXT(VERSION) : TEXT(NAME);
}

static void *make_context(void *a, unsigned b, void *c, void *d, void *e, int *status) {
    ON_CONTEXT;
    *status = CONTEXT_STATUS;
    return CONTEXT_STATUS ? NULL : &object;
}

static int context_info(void *self, unsigned key, size_t room, void *out, size_t *size_out) {
    return VALUE(void *, &device);
}

static void *make_queue(void *a, void *b, uint64_t c, int *status) {
    *status = 0;
    return &object;
}

static void *make_program(void *a, unsigned b, void *c, void *d, int *status) {
    *status = -3; /* CL_COMPILER_NOT_AVAILABLE */
    return NULL;
}

static int succeed(void) { return 0; }

static int platform_ids(unsigned room, void **out, unsigned *count) {
    ON_START;
    for (int i = 0; i < 256; i++) table[i] = succeed;
    table[1] = platform_info, table[2] = device_ids, table[3] = device_info;
    table[4] = make_context, table[8] = context_info, table[9] = make_queue;
    table[26] = make_program;
    if (count) *count = TYPE ? 1 : 0;
    if (out) *out = &platform;
    return TYPE ? 0 : -1001;
}

void *clGetExtensionFunctionAddress(const char *name) {
    if (!strcmp(name, "clIcdGetPlatformIDsKHR")) return platform_ids;
    return strcmp(name, "clGetPlatformInfo") ? NULL : platform_info;
}

/* A stand-in for NVIDIA's driver on Windows, which serves detection and computes nothing. */
#include <string.h>
#define API __declspec(dllexport) int
API cuInit(unsigned flags) { return 0; }
API cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
API cuDeviceGetCount(int *count) { *count = 1; return 0; }
API cuDeviceGet(int *device, int index) { *device = index; return 0; }
API cuDeviceGetName(char *name, int size, int device) { strncpy(name, "Stand-in", size); return 0; }
API cuDeviceGetAttribute(int *value, int which, int device) {
    *value = which == 75 ? 8 : which == 76 ? 6 : 0;
    return 0;
}
/* NVRTC 13 asks for this, for its cache, of any driver that starts. 801 is "not supported". */
API cuGetExportTable(const void **table, const void *id) { return 801; }

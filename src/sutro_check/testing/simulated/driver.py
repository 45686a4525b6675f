"""A stub libcuda.so.1, so that Triton's real launcher and the host probe run with no card.

It executes nothing. It prints a line to stderr for each launch, and has one A100 for each number
in CUDA_VISIBLE_DEVICES. CUDA_STUB_INIT and CUDA_STUB_LAUNCH set the status that
those calls return, and CUDA_STUB_VERSION its CUDA version. CUDA_STUB_CRASH aborts a launch.
"""

import subprocess
from pathlib import Path

_SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int setting(const char *name, int usual) {
  return getenv(name) ? atoi(getenv(name)) : usual;
}
typedef struct { unsigned grid[3], block[3], shared_bytes; } LaunchConfig;

int cuInit(unsigned flags) { return setting("CUDA_STUB_INIT", 0); }
int cuDriverGetVersion(int *out) { *out = setting("CUDA_STUB_VERSION", 13000); return 0; }
int cuGetErrorString(int status, const char **out) { *out = "the stub's error"; return 0; }
int cuDeviceGet(int *out, int ordinal) { *out = ordinal; return 0; }
int cuDeviceGetName(char *out, int size, int device) { strcpy(out, "Stub A100"); return 0; }
int cuDeviceGetUuid_v2(char *out, int device) {
  memset(out, setting("CUDA_VISIBLE_DEVICES", 0), 16);
  return 0;
}
int cuDeviceGetAttribute(int *out, int attribute, int device) { *out = 166912; return 0; }
int cuCtxGetCurrent(void **out) { *out = (void *)1; return 0; }
int cuModuleLoadData(void **out, const char *image) {
  *out = (void *)1;
  return memcmp(image, "\177ELF", 4) ? 200 : 0;
}
int cuModuleGetFunction(void **out, void *module, const char *name) {
  *out = strdup(name);
  return 0;
}
int cuFuncGetAttribute(int *out, int attribute, void *function) {
  *out = attribute == 0 ? 1024 : 0; /* 0 asks for the most threads in a block */
  return 0;
}
int cuPointerGetAttribute(void **out, int attribute, void *pointer) { *out = pointer; return 0; }
int cuLaunchKernelEx(LaunchConfig *config, const char *name, void ***arguments, void **extra) {
  if (setting("CUDA_STUB_CRASH", 0)) abort();
  fprintf(stderr, "launched %s: %u blocks of %u, on %p\n", name,
          config->grid[0] * config->grid[1] * config->grid[2], config->block[0], *arguments[0]);
  return setting("CUDA_STUB_LAUNCH", 0);
}
"""
_DOING_NOTHING = (
    *("cuCtxGetDevice", "cuCtxGetLimit", "cuCtxSetCurrent", "cuCtxSetLimit", "cuModuleUnload"),
    *("cuDevicePrimaryCtxRetain", "cuFuncSetAttribute", "cuFuncSetCacheConfig"),
    "cuStreamIsCapturing",
)


def build(folder: Path) -> Path:
    """Compile the stub into `folder`, for LD_LIBRARY_PATH, and return the folder."""
    source = _SOURCE + "".join(f"int {name}() {{ return 0; }}\n" for name in _DOING_NOTHING)
    command = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-x", "c", "-"]
    subprocess.run([*command, "-o", folder / "libcuda.so.1"], input=source.encode(), check=True)
    return folder

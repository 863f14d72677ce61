/* A library of its own, which keeps torch from asking a real driver how many cards there are and who is on them. */
enum { OK, NOT_SUPPORTED = 3 };

int nvmlInit(void) { return OK; }
int nvmlInit_v2(void) { return OK; }
int nvmlInitWithFlags(void) { return OK; }
int nvmlShutdown(void) { return OK; }
int nvmlDeviceGetCount_v2(int *count) { *count = 1; return OK; }
int nvmlDeviceGetHandleByIndex_v2(int index, void **device) { *device = (void *)64; return OK; }
int nvmlDeviceGetHandleByPciBusId_v2(const char *id, void **device) { *device = (void *)64; return OK; }
int nvmlDeviceGetComputeRunningProcesses(void *device, unsigned *count) { *count = 0; return OK; }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { *version = CUDA_MAJOR * 1000 + 90; return OK; }
int nvmlDeviceGetNvLinkRemoteDeviceType(void) { return NOT_SUPPORTED; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2(void) { return NOT_SUPPORTED; }
int nvmlDeviceGetGpuFabricInfoV(void) { return NOT_SUPPORTED; }

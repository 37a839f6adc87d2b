// No profiler listens on the host.
inline int nvtxRangePushA(const char *) { return 0; }
inline int nvtxRangePop() { return 0; }

// Plays the driver and CUPTI for examples/trace.c: starts it, and at exit hands it a few records, out of order.
#include <cupti.h>
#include <stdlib.h>
#include <string.h>

typedef union {
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy5 copy;
    CUpti_ActivityMemset4 fill;
    CUpti_ActivityAPI call;
} Record;

#define KERNEL(text, stream, from, to)                                                                                 \
    {                                                                                                                  \
        .kernel = {                                                                                                    \
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,                                                                     \
            .name = (text),                                                                                            \
            .streamId = (stream),                                                                                      \
            .start = (from),                                                                                           \
            .end = (to),                                                                                               \
            .gridX = 3,                                                                                                \
            .gridY = 2,                                                                                                \
            .gridZ = 1,                                                                                                \
            .blockX = 64,                                                                                              \
            .blockY = 1,                                                                                               \
            .blockZ = 1,                                                                                               \
            .correlationId = 5                                                                                         \
        }                                                                                                              \
    }

static const Record RECORDS[] = {
    KERNEL("_Z10add_kernelPfi", 7, 4000, 6500),
    KERNEL("starts \"early\"\\", 7, 6000, 8000),
    KERNEL("later", 7, 8000, 9000),
    KERNEL("beside", 8, 4000, 9000),
    KERNEL("unfinished", 7, 0, 0),
    {.copy = {CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD, .bytes = 784, .streamId = 7, .start = 2000,
              .end = 3000}},
    {.fill = {CUPTI_ACTIVITY_KIND_MEMSET, .bytes = 16, .streamId = 7, .start = 3000, .end = 3500}},
    {.call = {CUPTI_ACTIVITY_KIND_RUNTIME, .start = 1000, .end = 1500, .threadId = 7, .correlationId = 5}},
};

static CUpti_BuffersCallbackRequestFunc lend;
static CUpti_BuffersCallbackCompleteFunc give_back;

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
    lend = request, give_back = complete;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    uint8_t *buffer;
    size_t bytes, most_records;
    lend(&buffer, &bytes, &most_records);
    memcpy(buffer, RECORDS, sizeof RECORDS);
    give_back(NULL, flag, buffer, bytes, sizeof RECORDS);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used_bytes, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(Record) : buffer;
    *record = (CUpti_Activity *)next;
    return next < buffer + used_bytes ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    return getenv("BUSY") ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) {
    return *dropped = 2, CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    return *name = "cudaLaunchKernel", CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text) { return *text = "a rival", CUPTI_SUCCESS; }

int InitializeInjection(void);

int main(void) { return !InitializeInjection(); }

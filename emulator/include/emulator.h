// What translated code and the other headers of this folder ask of the emulator, which is ../runtime.cpp.
#ifndef HOST_EMULATOR_H
#define HOST_EMULATOR_H

#include "vector_types.h"

#include <stddef.h>
#include <stdint.h>
#include <type_traits>
#include <utility>

typedef struct CUstream_st *cudaStream_t;
struct EmulatedUnit;
enum cudaError : int;

// The last parameters of a function that must know its caller's place, and how to hand them on.
#define HOST_HERE const char *file = __builtin_FILE(), int line = __builtin_LINE()
#define HOST_THERE file, line

namespace emulator {

template <class To, class From>
To bits_as(From value) {
    To result = {};
    __builtin_memcpy((void *)&result, (const void *)&value, sizeof(From) < sizeof(To) ? sizeof(From) : sizeof(To));
    return result;
}

[[noreturn]] void unsupported(const char *what);
int add_unit(const EmulatedUnit &unit);
bool in_kernel();

// ---- Memory ----

void add_shared(const char *name, const volatile void *data, size_t bytes, size_t row_length, size_t margin);
int add_symbol(const char *name, const volatile void *data, size_t bytes, bool constant, bool managed,
               bool is_const = true);
inline int add_symbol(const char *name, volatile void *data, size_t bytes, bool constant, bool managed) {
    return add_symbol(name, data, bytes, constant, managed, false);
}
int name_dynamic_shared(const char *name);
void name_next_allocation(const char *name);
const size_t DYNAMIC_MARGIN = 64 << 10;
extern char dynamic_storage[]; // dynamic shared memory, after its margin
extern __thread char unchecked_dynamic_storage[];
size_t to_shared(const volatile void *pointer);
void *from_shared(size_t address);

// A __shared__ variable in checked code. One such block runs at a time, so a static one serves. An access to its
// margins is out of bounds.
template <class T>
struct alignas(4096) Shared {
    static constexpr size_t MARGIN = 4096;
    char before[MARGIN];
    union {
        T value;
    };
    char after[MARGIN];

    explicit Shared(const char *name) {
        constexpr unsigned RANK = std::rank_v<T>;
        add_shared(name, &value, sizeof(T), std::extent_v < T, RANK ? RANK - 1 : 0 >, MARGIN);
    }
};

// Name is a struct of the variable's own. Being no static of the kernel's, this costs a thread no test of a first use.
template <class Name, class T>
Shared<T> shared_variable(Name::text());

// A pointer to a vector passes through this on its way to being used; see Translator::vector_cast().
void require_aligned(const void *address, size_t bytes, const char *file, int line);
template <class T>
struct Aligned {
    T *pointer;

    explicit Aligned(T *pointer, HOST_HERE) : pointer(pointer) { require_aligned(pointer, alignof(T), HOST_THERE); }
    operator T *() const { return pointer; }
};

// ---- Threads that meet ----

enum Meeting { SYNCWARP, SHUFFLE, VOTE, MATCH, REDUCTION, MATRIX };
int lane();
void barrier(HOST_HERE);
int barrier_with_vote(bool vote, HOST_HERE); // returns how many voted yes
void barrier_for_grid(HOST_HERE);
unsigned active_lanes(HOST_HERE);
// Waits for the living lanes of `mask`. Returns them, and puts what each brought in `values`, if that is not null.
unsigned gather(Meeting kind, unsigned mask, uint64_t value, uint64_t *values, HOST_HERE);
unsigned lanes_with(Meeting kind, unsigned mask, uint64_t value, uint64_t wanted, HOST_HERE);
uint64_t shuffle(unsigned mask, uint64_t value, int source, int width, HOST_HERE);
void fence(bool whole_device);

// ---- PTX ----

void run_ptx(const char *text, uint64_t *operands, int count);

template <class T>
__attribute__((always_inline)) inline void set_output(T &operand, uint64_t bits, bool is_output) {
    if constexpr (!std::is_const_v<T> && !std::is_array_v<T>)
        if (is_output) operand = bits_as<std::remove_volatile_t<T>>(bits);
}

// asm(text : outputs : inputs) becomes ptx<the number of outputs>(text, outputs, inputs).
template <int OUTPUTS, class... Operands>
__attribute__((always_inline)) inline void ptx(const char *text, Operands &&...operands) {
    uint64_t bits[] = {bits_as<uint64_t>(operands)..., 0};
    run_ptx(text, bits, sizeof...(operands));
    [[maybe_unused]] int i = 0;
    ((set_output(operands, bits[i], i < OUTPUTS), i++), ...);
}

// ---- Launches ----

struct Launch {
    dim3 grid, block;
    size_t shared_bytes;
    cudaStream_t stream;
    bool cooperative;

    Launch(dim3 grid, dim3 block, size_t shared_bytes = 0, cudaStream_t stream = nullptr, bool cooperative = false)
        : grid(grid), block(block), shared_bytes(shared_bytes), stream(stream), cooperative(cooperative) {}
};
// Each thread runs thread(kernel, closure). The kernel is null if only the closure knows it.
struct Body {
    typedef void Thread(const void *kernel, const void *closure);
    Thread *thread;
    const void *kernel;
};
cudaError submit(const Launch &launch, Body body, const void *closure, size_t bytes);
void check_pointer(const volatile void *argument, int position);

// The first statement of every kernel. It is true when the emulator called only to learn which kernel this is.
bool enter_kernel(const char *name, const char *signature, int most_threads = 1024, int = 0, int = 0);

template <class T>
void check_argument(const T &argument, int position) {
    if constexpr (std::is_pointer_v<T> && !std::is_function_v<std::remove_pointer_t<T>>)
        check_pointer(argument, position);
}

// A reference is passed as an address, so what it refers to must be on the device.
template <class T>
struct Reference {
    T *address;

    Reference(T &referent) : address(__builtin_addressof(referent)) {}
    operator T &() const { return *address; }
};
template <class T>
using Passed = std::conditional_t<std::is_reference_v<T>, Reference<std::remove_reference_t<T>>, T>;
template <class T>
void check_argument(const Reference<T> &argument, int position) {
    check_pointer(argument.address, position);
}

// `used` keeps it in the unchecked copy, where nothing that launches is left.
template <class Closure>
__attribute__((used)) void run_thread(const void *kernel, const void *closure) {
    (*(const Closure *)closure)(kernel);
}

template <class Kernel, class... Arguments>
cudaError start(const Launch &launch, Kernel kernel, Arguments... arguments) {
    [[maybe_unused]] int position = 0;
    (check_argument(arguments, ++position), ...);
    if constexpr (std::is_pointer_v<Kernel>) {
        auto closure = [=](const void *chosen) { ((Kernel)chosen)(arguments...); };
        return submit(launch, {run_thread<decltype(closure)>, (const void *)kernel}, &closure, sizeof closure);
    } else {
        auto closure = [=](const void *) { kernel(arguments...); };
        return submit(launch, {run_thread<decltype(closure)>, nullptr}, &closure, sizeof closure);
    }
}

// cudaLaunchKernel has only a kernel's address. When the kernel is probed, it offers the Starter that knows its type.
typedef cudaError Starter(const Launch &launch, const void *kernel, void **arguments);
void can_start(Starter *start);
cudaError start_by_address(const Launch &launch, const void *kernel, void **arguments);

template <class... Parameters, size_t... I>
cudaError start_from_array(const Launch &launch, void (*kernel)(Parameters...), void **arguments,
                           std::index_sequence<I...>) {
    return start(launch, kernel, *(Parameters *)arguments[I]...);
}
template <class... Parameters>
void offer_starter(void (*)(Parameters...)) {
    can_start([](const Launch &launch, const void *kernel, void **arguments) {
        return start_from_array(launch, (void (*)(Parameters...))kernel, arguments,
                                std::index_sequence_for<Parameters...>());
    });
}

// With the kernel's type known, arguments convert as in a call: 0 to a pointer, braces to a struct.
template <class Call, class... Parameters>
struct TypedLauncher {
    Launch launch;
    void (*kernel)(Parameters...);
    Call call;

    void operator()(Parameters... arguments) const { start(launch, kernel, (Passed<Parameters>)arguments...); }
    template <class... Fewer, class = std::enable_if_t<sizeof...(Fewer) < sizeof...(Parameters)>>
    void operator()(Fewer... arguments) const { // the rest have default values
        start(launch, call, arguments...);
    }
};

template <class... Parameters>
auto pointer_to(int, void (*kernel)(Parameters...)) {
    return kernel;
}
template <class Call, class... Parameters>
TypedLauncher<Call, Parameters...> typed_launcher(const Launch &launch, void (*kernel)(Parameters...), Call call) {
    return {launch, kernel, call};
}

// kernel<<<configuration>>>(arguments) becomes launcher(find, call, Launch(configuration))(arguments). find(0) is the
// kernel's address, unless it is overloaded or its template arguments are to be deduced; call(arguments) calls it.
template <class Find, class Call>
auto launcher([[maybe_unused]] Find find, Call call, const Launch &launch) {
    if constexpr (std::is_invocable_v<Find, int>) return typed_launcher(launch, find(0), call);
    else return [=](auto... arguments) { start(launch, call, arguments...); };
}

// ---- For the checker's worker ----

struct Trial {
    cudaStream_t stream; // as under graph capture, all work must go to it, and nothing may wait or allocate
    bool reverse;        // the order of blocks, warps and lanes: a correct kernel gives the same answer either way
    bool dry;            // launches are held against the GPU's limits, and not run
};
struct Outcome {
    int launches;
    double threads;        // of all the launches
    bool abandoned;        // a block waited for one that this order runs later
    const char *suspicion; // what is allowed, but may explain a wrong answer; or ""
};
void begin_trial(Trial trial);
Outcome end_trial();
void *allocate(size_t bytes);
void deallocate(void *memory);
// Kernels may touch only this part of its allocation.
void describe_array(const char *name, const void *data, size_t bytes, bool read_only);

} // namespace emulator

#endif

// A fiber is a function with a stack of its own, which can be left and resumed. Switching saves the registers that a
// call must preserve. The C library's swapcontext would add a system call to each of millions of switches.
#ifndef HOST_FIBERS_H
#define HOST_FIBERS_H

#include "memory.h"

// Stores the stack pointer in *from, and goes on where the stack `to` left off.
extern "C" void switch_stack(void **from, void *to) __asm__("mlpc_switch_stack");

#if defined(__x86_64__)
const int SAVED_WORDS = 8, RETURN_WORD = 6; // the last word aligns the stack as a call would
__asm__(".text\n.globl mlpc_switch_stack\nmlpc_switch_stack:\n"
        "push %rbp\n push %rbx\n push %r12\n push %r13\n push %r14\n push %r15\n"
        "mov %rsp, (%rdi)\n mov %rsi, %rsp\n"
        "pop %r15\n pop %r14\n pop %r13\n pop %r12\n pop %rbx\n pop %rbp\n"
        "pop %rax\n jmp *%rax\n");
#elif defined(__aarch64__)
const int SAVED_WORDS = 20, RETURN_WORD = 11;
__asm__(".text\n.p2align 2\n.globl mlpc_switch_stack\nmlpc_switch_stack:\n"
        "sub sp, sp, #160\n stp x19, x20, [sp]\n stp x21, x22, [sp, #16]\n stp x23, x24, [sp, #32]\n"
        "stp x25, x26, [sp, #48]\n stp x27, x28, [sp, #64]\n stp x29, x30, [sp, #80]\n stp d8, d9, [sp, #96]\n"
        "stp d10, d11, [sp, #112]\n stp d12, d13, [sp, #128]\n stp d14, d15, [sp, #144]\n"
        "mov x2, sp\n str x2, [x0]\n mov sp, x1\n"
        "ldp x19, x20, [sp]\n ldp x21, x22, [sp, #16]\n ldp x23, x24, [sp, #32]\n ldp x25, x26, [sp, #48]\n"
        "ldp x27, x28, [sp, #64]\n ldp x29, x30, [sp, #80]\n ldp d8, d9, [sp, #96]\n ldp d10, d11, [sp, #112]\n"
        "ldp d12, d13, [sp, #128]\n ldp d14, d15, [sp, #144]\n add sp, sp, #160\n ret\n");
#else
#error "the emulator runs on x86-64 and ARM64 only"
#endif

namespace emulator {

// A GPU gives a thread at most 512 KB. Below each stack is a fence.
const size_t STACK_BYTES = (512 << 10) + 2 * FENCE, ALL_STACKS_BYTES = 1024 * STACK_BYTES;
static uintptr_t stacks;
static vector<void *> spare_stacks; // the last one used is reused first, while it is still in the cache

static void *take_stack() {
    static size_t made;
    if (spare_stacks.empty()) {
        if (!stacks) stacks = (uintptr_t)map_pages(ALL_STACKS_BYTES, PROT_NONE);
        char *bottom = (char *)stacks + made * STACK_BYTES;
        map_pages(STACK_BYTES - FENCE, PROT_READ | PROT_WRITE, bottom + FENCE);
        return bottom + STACK_BYTES - 2048 - made++ % 64 * 320; // spreads the stacks over the cache
    }
    void *stack = spare_stacks.back();
    spare_stacks.pop_back();
    return stack;
}

// What switch_stack() needs to start `function`, which must never return.
static void *prepare_stack(void *top, void (*function)()) {
    uintptr_t *saved = (uintptr_t *)top - SAVED_WORDS;
    saved[RETURN_WORD] = (uintptr_t)function;
    return saved;
}

} // namespace emulator

#endif

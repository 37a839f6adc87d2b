#!/bin/sh
# architectures.sh NVCC [GPU...]: prints what to compile for, given the compute capabilities of this machine's GPUs.
# "86" is machine code for sm_86, and "ptx86" is PTX, which the driver compiles for that GPU or any later one.
# A GPU gets machine code whenever the toolkit knows it, since a driver older than the toolkit refuses its PTX.
known=$("$1" --list-gpu-arch | sed -n 's/^compute_\([0-9]*\)$/\1/p' | sort -n)
shift
[ $# -gt 0 ] || echo 75 ptx75 # runs everywhere
for gpu; do
    nearest=75
    for arch in $known; do
        [ "$arch" -gt "$gpu" ] || nearest=$arch
    done
    echo "$nearest"
    [ "$nearest" = "$gpu" ] || echo "ptx$nearest"
done

/*
 * The part of the kernel's BTF that one BPF object refers to. libbpf goes through all of the
 * kernel's types, and all of its modules', for each type that it relocates; given only this part,
 * it loads an object in half the time. So programs can use no type that is only in a module.
 */
#pragma once

#include <bpf/btf.h>

#include "lib/util.h"

DEFINE_CLEANUP(struct btf *, btf__free)

/*
 * Copies the types of `kernel` that are named as any in `object` is, with all that they hold by
 * value. Pointers become pointers to void, since a relocation never follows one.
 */
int kernel_types_pick(const struct btf *kernel, const struct btf *object, struct btf **ret);

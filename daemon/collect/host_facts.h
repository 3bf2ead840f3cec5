/* Finds the values of `enum host_facts` in the kernel's BTF, and hands them to CO-RE. */
#pragma once

#include <bpf/btf.h>

#include "include/bpf/host.h"
#include "lib/util.h"

void host_facts_find(const struct btf *kernel, uint32_t facts[static HOST_FACT_COUNT]);
/* Adds the enum to the types that an object is relocated against. */
int host_facts_add(struct btf *types, const uint32_t facts[static HOST_FACT_COUNT]);

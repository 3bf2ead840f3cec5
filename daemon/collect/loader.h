/* Loads BPF objects that share maps. Any thread. */
#pragma once

#include <bpf/libbpf.h>

#include "include/bpf/host.h"
#include "lib/error.h"
#include "lib/host.h"

struct loader;

int loader_new(struct loader **ret);
void loader_free(struct loader *loader);
/* As host_kernel_features(), but the BTF that it reads is kept for the first load. */
struct kernel_features loader_kernel_features(struct loader *loader);
/* For opening a skeleton that is to be loaded here. */
const struct bpf_object_open_opts *loader_options(const struct loader *loader);
/*
 * Each map named shared_* is made by the first object that has it, at the size set there, and
 * reused by the rest. With PROFD_DEBUG set, libbpf's messages and the verifier's log go to standard
 * error.
 */
int loader_load(struct loader *loader, struct bpf_object_skeleton *skeleton, struct error *error);
/* Includes the step for an `enum runtime_kind` in every later load. */
void loader_add_runtime(struct loader *loader, uint32_t kind);
/*
 * Loads a skeleton's programs again, over the same maps. Their descriptors then stand for the new
 * programs, but the old ones run on until their owner attaches again.
 */
int loader_reload(struct loader *loader, const struct bpf_object_skeleton *skeleton,
		  struct error *error);
/* Offers a map that was made elsewhere to all objects. Before the first load. */
int loader_share(struct loader *loader, const char *name, int fd);
/* What the first load found out about the kernel, or the runtimes that have been added. */
uint32_t loader_fact(struct loader *loader, enum host_facts fact);
/* Whether to keep the kernel's BTF, which takes megabytes, from one load to the next. */
void loader_keep_types(struct loader *loader, bool keep);

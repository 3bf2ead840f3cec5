/*
 * Times calls. The daemon loads this object once for each kind of hook that comes into use, with
 * only the programs of that kind, and always with the maps of the first.
 */
#include "bpf/latency/functions.bpf.h"
#include "bpf/latency/kernel.bpf.h"
#include "bpf/latency/tasks.bpf.h"
#include "bpf/latency/tracepoints.bpf.h"
#include "bpf/latency/user.bpf.h"

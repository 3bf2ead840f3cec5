/* What the daemon finds out about the machine, and CO-RE turns into constants. */
#pragma once

/* The loader adds an enum of this name to the kernel's types, with the real values. */
enum host_facts {
	/*
	 * The id of a struct that starts with a 64-bit number, for bpf_rdonly_cast(). It is 0
	 * before Linux 6.12, so that only two variants of the programs exist, and both are tested.
	 */
	HOST_WORD_TYPE,
	/* The signed distance from a CPU's run queue to the variable with its preemption count. */
	HOST_PREEMPT_COUNT_DISTANCE,
	/* Where that count has the depth of interrupts. 0 if the count cannot be found. */
	HOST_HARDIRQ_SHIFT,
	/* A bit for each enum runtime_kind that has been seen. The steps of others are left out. */
	HOST_RUNTIMES,
	/* How many CPUs have working space of their own for capturing stacks. */
	HOST_CAPTURE_CPUS,
	/* For an architecture whose kernels differ in these. */
	HOST_PAGE_SHIFT,
	HOST_ADDRESS_BITS, /* Of a user's address. */
	HOST_FACT_COUNT
};

/* Captures that one CPU can have under way, through interrupts and preemption. */
#define CAPTURE_SLOTS 4

#define HOST_FACT(fact) bpf_core_enum_value(enum host_facts, fact)

/* The processors' frequency and thermal throttling, where the kernel's drivers tell them. */
#pragma once

#include <stdint.h>

/* Set `dir`, and zero the rest. */
struct processors {
	const char *dir; /* "/sys/devices/system/cpu" */
	/* What the last processors_read() found. */
	uint64_t hertz;		  /* The mean of some CPUs at that moment; 0 if it is not known. */
	uint64_t throttles;	  /* Since profd started, summed over the CPUs. */
	unsigned int with_counts; /* The CPUs that count throttles. */

	uint64_t kernel_throttles;
	unsigned int round;
};

void processors_read(struct processors *processors, unsigned int cpus);

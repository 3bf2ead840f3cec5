/* What every interval records of the machine itself: its names, CPUs, pressure and memory. */
#pragma once

#include "daemon/collect/machine/parse.h"
#include "daemon/model/interval.h"

struct machine_reader {
	char boot_id[40];
	struct machine_reading last;
};

void machine_reader_start(struct machine_reader *reader);
/* Sets the interval's host, kernel, boot and CPUs, its levels, and what counters gained. */
void machine_read(struct machine_reader *reader, struct interval *interval);

/* Parses a file into `reading`, or leaves that alone if the file cannot be read. */
void machine_read_file(const char *path,
		       void (*parse)(const char *text, struct machine_reading *reading),
		       struct machine_reading *reading);
/* Records the levels of `now`, and what its counters gained since `last`, which it updates. */
void machine_record(struct machine *machine, const struct machine_reading *now,
		    struct machine_reading *last);

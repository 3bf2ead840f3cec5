/* Reads what the latency programs have counted into intervals. It needs the collect lock. */
#pragma once

#include "daemon/collect/latency/probes.h"

struct reader;

/* On failure too, reader_free() must follow. */
int reader_new(struct programs *programs, struct probe_table *table, struct reader **ret);
void reader_free(struct reader *reader);
int reader_drain(struct reader *reader, uint32_t side, struct interval *interval);
/*
 * Labels a sample with the watched calls that its thread was inside, and with the bucket of each
 * one's duration, or 0 if that is not known. Call it after reader_drain().
 */
void reader_label_sample(struct reader *reader, struct interval *interval,
			 const struct call_mark *mark, struct labels *labels);

/* Every service's measures, the processes and the machine, in a span and in the time before it. */
#pragma once

#include "daemon/incidents/baseline.h"
#include "daemon/incidents/measurements.h"
#include "daemon/query/diff.h"
#include "daemon/query/scan.h"

/* One measure of one service. Its arrays go by `enum side`. */
struct surveyed {
	uint64_t key, service;
	enum measure measure;
	uint32_t detail, labels; /* As in `struct measurement`, where it was highest in the span. */
	struct mean mean[SIDES];
	double high[SIDES], first; /* The most in one interval; and its first value. */
	uint64_t samples;	   /* In the span. */
	double events;		   /* The kills or crashes in the span, */
	int64_t first_event_ns;	   /* and the time of the first. */
};

struct surveyed_process {
	uint32_t pid, labels;
	int64_t started_ns;
	uint32_t status; /* As wait() gives it, if it has ended. */
	uint64_t written_bytes;
};

struct surveyed_device {
	struct surveyed_device_key {
		enum device_kind kind;
		uint32_t name;
	} key;
	uint64_t value[SIDES][DEVICE_FIELD_COUNT];
};

struct point {
	int64_t since_ns, until_ns;
	double value;
};

/* Zero it, and set the first members. The query's window is all that is read. */
struct survey {
	int64_t since_ns, until_ns; /* The span. What follows it is only in `points`. */
	uint64_t charted;	    /* The key of the measurement that `points` are of. */

	uint64_t observed_ns[SIDES];
	TABLE(struct surveyed) list;
	TABLE(struct surveyed_process) processes; /* Those that lived for a second, or failed. */
	struct tallies exits; /* In the span, by LABEL_PARENT, with the command as the detail. */
	struct machine machine[SIDES];
	TABLE(struct surveyed_device) devices;
	ARRAY(struct point) points;
	bool has_waits, has_blockers;
};

/* The query's filter chooses the services. */
int survey_take(struct query *query, struct survey *survey, struct error *error);

double surveyed_mean(const struct survey *survey, const struct surveyed *it, enum side side);
/* 0 if the service has no such measure. */
double survey_mean(const struct survey *survey, uint64_t service, enum measure measure,
		   enum side side);
/* For memory, from its first value to its peak; otherwise between the two means. */
double surveyed_rise(const struct survey *survey, const struct surveyed *it);
/* The service, other than `except`, in which a measure rose most, if by at least `least`. */
const struct surveyed *survey_top_riser(const struct survey *survey, enum measure measure,
					uint64_t except, double least);
/* The device of a kind in which a summed field rose most, or NULL. */
const struct surveyed_device *survey_busiest_device(const struct survey *survey,
						    enum device_kind kind, unsigned int field);

/* A sum over one side, for each second of it. */
static inline double survey_rate(const struct survey *survey, uint64_t sum, enum side side)
{
	return survey->observed_ns[side]
		       ? (double)sum * NS_PER_SEC / (double)survey->observed_ns[side]
		       : 0;
}

/* The work on one finding: what its rules read, and the means by which they add to it. */
#pragma once

#include "daemon/query/events.h"
#include "daemon/query/explain/finding.h"
#include "daemon/query/explain/survey.h"
#include "daemon/query/explain/words.h"

struct inquiry {
	struct query *query; /* Its pool holds the finding. */
	struct error *error;
	struct finding *finding;
	struct path_source paths;
	struct survey survey; /* Of all services, whatever the filter. */
	struct events events; /* From some minutes before the incident. */
	size_t causes_found;  /* Those that repeat another too. */
};

/*
 * Starts a query of the time before a symptom, or of its first minutes. It has only the service
 * with these labels, or with 0 all.
 */
int inquiry_derive(const struct inquiry *inquiry, const struct symptom *symptom, enum side side,
		   uint32_t service, struct query *ret);

/* These never fail: if memory runs out, the query has failed. */
void inquiry_add_cause(struct inquiry *inquiry, struct cause cause);
/* Adds a sentence to one of the finding's lists, once. */
void inquiry_say(struct inquiry *inquiry, struct sentences *list, const char *sentence);

#define TELL(inquiry, list, ...)                                                                   \
	inquiry_say(inquiry, &(inquiry)->finding->list, query_text((inquiry)->query, __VA_ARGS__))

/* The process with this pid, given as a string's id; or NULL. */
const struct surveyed_process *inquiry_process(const struct inquiry *inquiry, uint32_t pid);
/* The latest event of a kind for a service, up to a time; or NULL. */
const struct listed_event *inquiry_event(const struct inquiry *inquiry, enum event_kind kind,
					 uint32_t service, int64_t until_ns);

/* "backup.sh (pid 4121, started by cron at 03:12:08)". An old process gets only its pid. */
const char *process_in_words(const struct inquiry *inquiry, uint32_t labels);
/* " in `copy_all`", or "" for 0. */
const char *in_function(const struct inquiry *inquiry, uint32_t function);

/* How far a symptom is above what is usual, in its unit. */
static inline double symptom_excess(const struct symptom *symptom)
{
	uint64_t usual = symptom->usual < symptom->level ? symptom->usual : 0;

	return from_millionths(symptom->level - usual);
}

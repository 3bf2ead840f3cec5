/* Puts services, figures and symptoms into words. The texts live as long as the query. */
#pragma once

#include "daemon/query/explain/incidents.h"

/* "api.service", "gunicorn (shop.service)", "bash backup.sh". */
const char *service_in_words(struct query *query, uint32_t labels);
/* "7.2 threads", "0.35 cores", "12.3 MB/s", "98%". */
const char *level_in_words(struct query *query, enum measure measure, double level);
/* "03:12:10", in the daemon's time zone. */
const char *clock_in_words(struct query *query, int64_t ns);
/* "a", "a or b", "a, b or c". */
const char *list_in_words(struct query *query, const char *const *items, size_t count,
			  const char *conjunction);

/* "api.service stalled: 7.2 threads waited for a lock, against 0.3 before." */
const char *symptom_in_words(struct query *query, const struct symptom *symptom);
/* The same for its worst symptom, and how many other services suffered. */
const char *harm_in_words(struct query *query, const struct incident *incident);

/* For a symptom's `usual`, where there is no earlier history. */
#define USUAL_UNKNOWN UINT64_MAX

/* A file system that was full at first sight has no past either. */
static inline bool symptom_has_usual(const struct symptom *symptom)
{
	return symptom->usual != USUAL_UNKNOWN &&
	       (symptom->usual || symptom->measure != MEASURE_DISK_FULL);
}

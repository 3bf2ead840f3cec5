/* Says whose a row is, and which measure it counts towards. */
#pragma once

#include "daemon/model/symptom.h"

/* Stands for the machine where a service's key is wanted. */
#define MACHINE_SERVICE 0

/* So many crashes of one service in one incident are a crash loop. */
#define CRASHES_IN_LOOP 3

/* A kill or a crash is given this length, so that it makes a window. */
#define EVENT_NS NS_PER_SEC

/* One kill or crash is over at once, though its incident stays open for any that follow. */
static inline bool symptom_goes_on(const struct symptom *symptom)
{
	return !symptom->ended &&
	       !(measure_is_event(symptom->measure) && symptom->level <= to_millionths(1));
}

/* These are hashes, and so the same in every dictionary. */
uint64_t service_key(const struct dict *dict, uint32_t labels);
uint64_t measurement_key(uint64_t service, enum measure measure, const char *detail);
uint64_t symptom_key(const struct dict *dict, const struct symptom *symptom);

/* Whether a process name is that of the daemon, of one of its helpers or of profctl. */
bool is_part_of_profd(const char *comm);
/* Whether a row is of a kernel thread, of an interrupt, of profd or of nobody, and so of no
 * service. */
bool labels_of_no_service(const struct dict *dict, uint32_t labels);

/* The measure that a wait with this LABEL_CAUSE adds to, or MEASURE_COUNT. */
enum measure measure_of_cause(const char *cause);
/* The same for a whole label set, and MEASURE_COUNT too if the thread may just be idle. */
enum measure measure_of_wait(const struct dict *dict, uint32_t labels);
/* Whether it is a kind of wait that an idle thread shows for some seconds, until that is known. */
bool wait_may_be_idle(const struct dict *dict, uint32_t labels);

/* These two are for CPU samples. */
bool sample_in_collector(const struct dict *dict, const struct sample *sample);
bool sample_in_interrupt(const struct dict *dict, const struct sample *sample);

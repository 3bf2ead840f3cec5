/* Decides whether a symptom is news: not if it is muted, or is what happens at this hour every day.
 */
#pragma once

#include "daemon/config/config.h"
#include "daemon/model/symptom.h"

struct past_symptom {
	uint64_t key; /* As symptom_key() gives it. */
	int64_t since_ns, until_ns;
	uint64_t level;
};

/* A zeroed one mutes nothing and remembers nothing. */
struct policy {
	char *mute, *mute_kinds; /* As in the configuration. */
	VEC(struct past_symptom) past;
};

/* How far back past symptoms count. It is enough for a job that runs once a week. */
#define POLICY_MEMORY_NS (8 * NS_PER_DAY)

void policy_configure(struct policy *policy, const struct config *config);
void policy_free(struct policy *policy);
/* Takes a symptom that has ended. */
void policy_remember(struct policy *policy, const struct dict *dict, const struct symptom *symptom);
enum incident_state policy_judge(const struct policy *policy, const struct dict *dict,
				 const struct symptom *symptom);

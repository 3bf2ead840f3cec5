#include "daemon/enrich/enrich.h"

#include "daemon/enrich/blockers.h"
#include "daemon/enrich/languages.h"
#include "daemon/enrich/locks.h"
#include "daemon/enrich/tracing.h"
#include "daemon/model/memory.h"

struct enrich {
	struct symbols *symbols;
	struct address_key key;
	struct resting_places places;
	struct resting_sites *resting;
};

int enrich_new(const struct config *config, struct symbols *symbols, struct resting_sites *resting,
	       struct enrich **ret)
{
	__autofree struct enrich *enrich = calloc(1, sizeof(*enrich));
	int r = enrich ? 0 : -ENOMEM;

	if (r == 0 && !config->no_collect)
		r = address_key_load(config->state_dir, &enrich->key);
	if (r < 0)
		return r;
	enrich->symbols = symbols;
	enrich->resting = resting;
	*ret = TAKE(enrich);
	return 0;
}

void enrich_free(struct enrich *enrich)
{
	free(enrich);
}

int enrich_interval(struct enrich *enrich, struct interval *interval)
{
	tracing_trim(interval);
	enrich_waits(&enrich->key, &enrich->places, interval);
	if (enrich->resting)
		resting_sites_learn(enrich->resting, interval);
	enrich_blockers(&enrich->key, &enrich->places, interval);
	enrich_locks(enrich->symbols, &enrich->key, interval);
	enrich_languages(interval);
	vec_free(&interval->raw_waits);
	vec_free(&interval->raw_locks);
	vec_free(&interval->raw_threads);
	vec_free(&interval->raw_chains);
	return interval->dict->failed ? -ENOMEM : memory_net(interval);
}

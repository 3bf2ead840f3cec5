#include "daemon/query/blockers.h"

#include "daemon/enrich/causes.h"
#include "daemon/enrich/names.h"
#include "daemon/query/groups.h"

#define KIND LABEL_BIT(LABEL_BLOCKER_KIND)
#define MEMBER_LABELS (BLOCKERS_BY_THREAD | LABEL_BIT(LABEL_BLOCKER_TID))

#define DEFAULT_LIMIT 100

/* The matching samples with one label set and stack. */
struct charge {
	struct sample_key key;
	uint32_t row; /* Its labels. */
	uint64_t ns;
	int64_t since_ns, until_ns;
};

/* A build has thousands of blockers, so rows get their details only once the few are chosen. */
struct ranking {
	struct query *query;
	label_mask by;
	struct blockers *result;
	TABLE(struct charge) charges;
	/* By cause, with the victim's process name as the detail. */
	struct tallies waited, assigned;
	ARRAY(struct sample) deadlocked; /* Whatever the filter: a circle is shown whole. */
};

static uint32_t label_of(const struct query *query, uint32_t labels, enum label label)
{
	return dict_labels(query->dict, labels)->value[label];
}

/* query_keep_labels() remembers its answers for one mask, and there are several here. */
static uint32_t keep_labels(struct query *query, uint32_t labels, label_mask mask)
{
	struct labels kept = *dict_labels(query->dict, labels);

	for (int label = 0; label < LABEL_COUNT; label++)
		if (!(mask & LABEL_BIT(label)))
			kept.value[label] = 0;
	return dict_add_labels(query->dict, &kept);
}

static enum blocker_kind kind_of(const struct query *query, uint32_t labels)
{
	for (enum blocker_kind kind = 0; kind < BLOCKER_KIND_COUNT; kind++)
		if (streq(dict_label(query->dict, labels, LABEL_BLOCKER_KIND),
			  blocker_kind_name(kind)))
			return kind;
	return BLOCKER_THREAD;
}

static uint32_t row_labels(const struct ranking *ranking, uint32_t labels)
{
	enum blocker_kind kind = kind_of(ranking->query, labels);
	enum label name = kind == BLOCKER_DEADLOCK ? LABEL_DEADLOCK : LABEL_BLOCKER;

	return keep_labels(ranking->query, labels,
			   KIND | (kind == BLOCKER_THREAD ? ranking->by : LABEL_BIT(name)));
}

/* Only a file's lock is worth a chain of its own: a sentence would not tell the others apart. */
static uint32_t chain_labels(struct query *query, uint32_t labels)
{
	bool of_file = streq(dict_label(query->dict, labels, LABEL_CAUSE),
			     wait_cause_name(CAUSE_FILE_LOCK));

	return keep_labels(query, labels, CHAIN_LABELS & ~(of_file ? 0 : LABEL_BIT(LABEL_LOCK)));
}

static int add_charge(struct ranking *ranking, const struct interval *interval,
		      const struct sample *sample)
{
	struct query *query = ranking->query;
	struct charge *charge = table_find(query->pool, &ranking->charges,
					   (struct sample_key){ sample->labels, sample->stack });

	if (!charge)
		return -ENOMEM;
	if (!charge->until_ns) {
		charge->row = row_labels(ranking, sample->labels);
		charge->since_ns = interval->start_ns;
	}
	charge->until_ns = interval->end_ns;
	charge->ns += sample->value;
	ranking->result->ns += sample->value;
	ranking->result->count += sample->count;
	return tallies_add(query->pool, &ranking->assigned,
			   label_of(query, sample->labels, LABEL_CAUSE),
			   label_of(query, sample->labels, LABEL_COMM), sample->value);
}

static int choose_rows(struct ranking *ranking, const struct blockers_request *request)
{
	size_t most = request->leaders ? LEADERS_OF_A_CAUSE : request->limit ?: DEFAULT_LIMIT;
	struct tallies totals = { 0 }, chosen = { 0 };
	struct query *query = ranking->query;

	vec_foreach(charge, &ranking->charges)
		if (tallies_add(query->pool, &totals, charge->row,
				request->leaders ? label_of(query, charge->key.labels, LABEL_CAUSE)
						 : 0,
				charge->ns) < 0)
			return -ENOMEM;
	ranking->result->total_rows = totals.list.count;
	tallies_sort(&totals);
	vec_foreach(total, &totals.list) {
		struct tally *count = table_find(query->pool, &chosen.list,
						 (struct tally_key){ total->key.detail, 0 });

		if (!count || (count->value++ < most &&
			       !table_find(query->pool, &ranking->result->rows, total->key.name)))
			return -ENOMEM;
	}
	return 0;
}

static int add_details(struct query *query, struct blocker *row, const struct charge *charge)
{
	uint32_t labels = charge->key.labels, stack = charge->key.stack;
	struct pool *pool = query->pool;
	uint64_t ns = charge->ns;

	row->since_ns = row->until_ns ? MIN(row->since_ns, charge->since_ns) : charge->since_ns;
	row->until_ns = MAX(row->until_ns, charge->until_ns);
	row->ns += ns;
	row->stack_ns += stack ? ns : 0;
	if (tallies_add(pool, &row->victims, keep_labels(query, labels, VICTIM_LABELS), 0, ns) <
		    0 ||
	    tallies_add(pool, &row->chains, chain_labels(query, labels), 0, ns) < 0 ||
	    tallies_add(pool, &row->causes, label_of(query, labels, LABEL_CAUSE), 0, ns) < 0 ||
	    tallies_add(pool, &row->tids, label_of(query, labels, LABEL_BLOCKER_TID), 0, ns) < 0)
		return -ENOMEM;
	return stack ? tallies_add(pool, &row->stacks, stack,
				   label_of(query, labels, LABEL_BLOCKER_STATE), ns)
		     : 0;
}

static int add_interval(void *data, const struct interval *interval)
{
	struct ranking *ranking = data;
	struct query *query = ranking->query;
	int r = 0;

	vec_foreach(sample, &interval->samples[SIGNAL_BLOCKERS]) {
		if (r == 0 && label_of(query, sample->labels, LABEL_DEADLOCK))
			r = array_push(query->pool, &ranking->deadlocked, *sample);
		if (r == 0 && query_match_sample(query, SIGNAL_BLOCKERS, sample))
			r = add_charge(ranking, interval, sample);
	}
	vec_foreach(sample, &interval->samples[SIGNAL_WAITS])
		if (r == 0 && !label_of(query, sample->labels, LABEL_IDLE) &&
		    query_match_sample(query, SIGNAL_WAITS, sample))
			r = tallies_add(query->pool, &ranking->waited,
					label_of(query, sample->labels, LABEL_CAUSE),
					label_of(query, sample->labels, LABEL_COMM), sample->value);
	return r;
}

/* A thread that asked to sleep has no blocker to be found. */
static bool can_have_blocker(const char *cause)
{
	return !streq(cause, wait_cause_name(CAUSE_SLEEP)) &&
	       !streq(cause, wait_cause_name(CAUSE_SIGNAL)) &&
	       !streq(cause, wait_cause_name(CAUSE_NO_WORK));
}

/* A wait that began before the window is charged whole, so more can be assigned than was waited. */
static int find_unassigned(struct ranking *ranking)
{
	struct blockers *result = ranking->result;

	vec_foreach(waited, &ranking->waited.list) {
		const struct tally *assigned = table_get(&ranking->assigned.list, waited->key);
		uint64_t ns = waited->value - MIN(waited->value, assigned ? assigned->value : 0);

		if (!ns || !can_have_blocker(dict_string(ranking->query->dict, waited->key.name)))
			continue;
		result->unassigned_ns += ns;
		if (tallies_add(ranking->query->pool, &result->unassigned, waited->key.name, 0,
				ns) < 0)
			return -ENOMEM;
	}
	tallies_sort(&result->unassigned);
	return 0;
}

static const char *last_link(const char *chain)
{
	const char *separator = strrchr(chain, LABEL_SEPARATOR);

	return separator ? separator + 1 : chain;
}

const char *chain_last_link(const struct query *query, const struct tally *chain)
{
	return last_link(dict_label(query->dict, chain->key.name, LABEL_CHAIN));
}

static bool is_in_circle(const struct query *query, const struct blocker *row, uint32_t tid)
{
	vec_foreach(member, &row->circle)
		if (label_of(query, member->labels, LABEL_BLOCKER_TID) == tid)
			return true;
	return false;
}

/* The first round finds the members. The second tells their waits from those of bystanders. */
static int find_circles(struct ranking *ranking)
{
	struct query *query = ranking->query;

	for (int round = 0; round < 2; round++)
		vec_foreach(sample, &ranking->deadlocked) {
			struct blocker *row = table_get(&ranking->result->rows,
							row_labels(ranking, sample->labels));
			uint32_t victim = label_of(query, sample->labels, LABEL_TID);
			struct circle_member *member;

			if (!row || (round && !is_in_circle(query, row, victim)))
				continue;
			member = table_find(query->pool, &row->circle,
					    keep_labels(query, sample->labels, MEMBER_LABELS));
			if (!member)
				return -ENOMEM;
			member->stack = sample->stack;
			member->follows = victim;
			member->link = dict_add_string(
				query->dict,
				last_link(dict_label(query->dict, sample->labels, LABEL_CHAIN)));
		}
	return 0;
}

static void order_circle(const struct query *query, struct blocker *row)
{
	struct circle_member *members = row->circle.items;

	for (size_t i = 1; i < row->circle.count; i++)
		for (size_t j = i; j < row->circle.count; j++) {
			struct circle_member next = members[j];

			if (next.follows !=
			    label_of(query, members[i - 1].labels, LABEL_BLOCKER_TID))
				continue;
			members[j] = members[i];
			members[i] = next;
		}
}

/* PostgreSQL waits for everything through these, so it is their caller that says what for. */
static bool is_wait_wrapper(const struct dict *dict, uint32_t frame)
{
	return has_any_prefix(function_of(dict, frame), NAMES("WaitEventSetWait", "WaitLatch"));
}

/* The JDK is to a Java program what libc is to one in C. 0 if no frame is managed. */
static uint32_t own_managed_frame(const struct dict *dict, const uint32_t *frames, size_t depth)
{
	for (size_t i = 0; i < depth; i++)
		if (dict_frame_is_managed(dict, frames[i]) &&
		    !has_any_prefix(function_of(dict, frames[i]), NAMES("java.", "jdk.", "sun.")))
			return frames[i];
	return dict_managed_frame(dict, frames, depth);
}

uint32_t own_function(struct dict *dict, uint32_t stack)
{
	size_t depth;
	const uint32_t *frames = dict_stack(dict, stack, &depth);
	uint32_t own = own_managed_frame(dict, frames, depth);

	for (size_t i = 0; i < depth && !own; i++)
		if (frames[i] > FRAME_OTHER && !dict_frame_is_kernel(dict, frames[i]) &&
		    !is_lock_wrapper(dict, frames[i]) && !is_wait_wrapper(dict, frames[i]) &&
		    !streq(dso_of(dict, frames[i]), "[vdso]"))
			own = frames[i];
	if (!own && depth && frames[0] > FRAME_OTHER)
		own = frames[0];
	return own ? function_name(dict, own) : 0;
}

static int finish_row(struct query *query, struct blocker *row)
{
	row->kind = kind_of(query, row->labels);
	vec_foreach(stack, &row->stacks.list)
		if (tallies_add(query->pool, &row->activities, stack->key.detail,
				own_function(query->dict, stack->key.name), stack->value) < 0)
			return -ENOMEM;
	tallies_sort(&row->victims);
	tallies_sort(&row->chains);
	tallies_sort(&row->causes);
	tallies_sort(&row->tids);
	tallies_sort(&row->stacks);
	tallies_sort(&row->activities);
	order_circle(query, row);
	return 0;
}

static int compare_blockers(const void *left, const void *right)
{
	const struct blocker *a = left, *b = right;

	return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->labels, b->labels);
}

int query_blockers(struct query *query, const struct blockers_request *request,
		   struct blockers *ret, struct error *error)
{
	struct ranking ranking = { query, request->by ?: BLOCKERS_BY_THREAD, .result = ret };
	struct scan scan = {
		.parts = PART_SAMPLES(SIGNAL_BLOCKERS) |
			 (request->unassigned ? PART_SAMPLES(SIGNAL_WAITS) : 0),
		.detail = DETAIL_FUNCTIONS,
		/* Heavy rows keep their ids in a roll-up, so a long window need not read finer
		   levels. */
		.labels = BLOCKERS_BY_CGROUP | LABEL_BIT(LABEL_BLOCKER) | LABEL_BIT(LABEL_COMM),
		.each = add_interval,
		.data = &ranking,
	};
	int r;

	*ret = (struct blockers){ 0 };
	if (query->filter.dso || query->filter.kernel || query->filter.user)
		return error_set(
			error, -EINVAL,
			"the filter picks victims by who they are, so it cannot have --dso, --kernel or --user");
	r = query_scan(query, &scan, error);
	if (r == 0)
		r = choose_rows(&ranking, request);
	vec_foreach(charge, &ranking.charges) {
		struct blocker *row = table_get(&ret->rows, charge->row);

		if (r == 0 && row)
			r = add_details(query, row, charge);
	}
	if (r == 0)
		r = find_unassigned(&ranking);
	if (r == 0)
		r = find_circles(&ranking);
	vec_foreach(row, &ret->rows)
		r = r ?: finish_row(query, row);
	vec_sort(&ret->rows, compare_blockers);
	return r;
}

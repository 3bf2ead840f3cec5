#include "daemon/query/slices.h"

#define DEFAULT_SLICES 30
#define MAX_SLICES 5000

struct first_pass {
	const struct scan *asked;
	int64_t longest_interval_ns;
};

static int note_interval(void *data, const struct interval *interval)
{
	struct first_pass *pass = data;

	pass->longest_interval_ns =
		MAX(pass->longest_interval_ns, interval->end_ns - interval->start_ns);
	return pass->asked->each ? pass->asked->each(pass->asked->data, interval) : 0;
}

/* The shortest round length that is not much less than this. */
static int64_t round_step(int64_t least_ns)
{
	static const int seconds[] = { 1,   2,	 5,    10,   15,   30,	  60,	 120,  300,
				       600, 900, 1800, 3600, 7200, 10800, 21600, 43200 };

	least_ns -= least_ns / 10;
	for (size_t i = 0; i < ARRAY_SIZE(seconds); i++)
		if (seconds[i] * NS_PER_SEC >= least_ns)
			return seconds[i] * NS_PER_SEC;
	return (least_ns / NS_PER_DAY + 1) * NS_PER_DAY;
}

static int64_t slices_wanted(const struct slice_request *request)
{
	return (int64_t)MIN(request->count ?: DEFAULT_SLICES, MAX_SLICES / 2);
}

static int cut(struct query *query, const struct slice_request *request, int64_t longest_ns,
	       struct slicing *ret, struct error *error)
{
	int64_t since = query->seen.since_ns, until = query->seen.until_ns;
	int64_t step = request->step_ns, count;

	if (request->whole_window) {
		since = query->seen.intervals ? MIN(since, query->since_ns) : query->since_ns;
		until = MAX(until, query->until_ns);
	}
	if (until > INT64_MAX / 8 * 7 || since < 0)
		return error_set(error, -EINVAL, "this window reaches too far for a timeline");
	if (!step)
		step = round_step(MAX((until - since) / slices_wanted(request), longest_ns));
	count = until > since ? (until - (since - since % step) - 1) / step + 1 : 0;
	if (count > MAX_SLICES)
		return error_set(
			error, -EINVAL,
			"steps of %s cut this window into more than %d slices; choose a longer --step",
			format_duration((uint64_t)step).text, MAX_SLICES);
	if (longest_ns > step + step / 4)
		query_notice(
			query,
			"the data here was stored in intervals of up to %s, and each is spread evenly over its steps",
			format_duration((uint64_t)longest_ns).text);
	*ret = (struct slicing){ since - since % step, step, (size_t)count };
	return 0;
}

int slicing_plan(struct query *query, const struct slice_request *request, struct scan *scan,
		 struct slicing *ret, struct error *error)
{
	struct first_pass pass = { .asked = scan };
	int64_t step = request->step_ns, oldest, newest;
	struct scan first;
	int r;

	if (step && (step < 100 * NS_PER_MS || step > 366 * NS_PER_DAY))
		return error_set(error, -EINVAL, "--step must be between 100ms and a year");
	query_reach(query, &oldest, &newest);
	scan->step_ns = step
				?: round_step((MIN(query->until_ns, newest) -
					       MAX(query->since_ns, oldest)) /
					      slices_wanted(request));
	first = *scan;
	first.each = note_interval;
	first.data = &pass;
	r = query_scan(query, &first, error);
	return r < 0 ? r : cut(query, request, pass.longest_interval_ns, ret, error);
}

bool slicing_next(const struct slicing *slicing, const struct interval *interval,
		  struct portion *portion)
{
	int64_t start = interval->start_ns - slicing->since_ns, step = slicing->step_ns;
	int64_t length = MAX(interval->end_ns - interval->start_ns, 1);
	int64_t at = portion->length ? (int64_t)portion->slice + 1 : MAX(start, 0) / step;

	if (at * step >= start + length || (size_t)at >= slicing->count)
		return false;
	*portion = (struct portion){
		.slice = (size_t)at,
		.from = (uint64_t)MAX(at * step - start, 0),
		.to = (uint64_t)MIN((at + 1) * step - start, length),
		.length = (uint64_t)length,
	};
	return true;
}

#include "cli/fleet/push.h"

#include "cli/fleet/stop.h"
#include "lib/hash.h"
#include "lib/log.h"
#include "lib/timestamp.h"

#define FIRST_DELAY_NS NS_PER_SEC
#define LONGEST_DELAY_NS (2 * NS_PER_MIN)
#define MAX_POLL_NS (10 * NS_PER_SEC)
#define TRIES 4 /* Without --follow. */

/* Waits before try number `failures` + 1. Fails, with the reason in `error`, if there is none. */
static int back_off(struct push *push, unsigned int failures, int64_t at_least_ns,
		    struct error *error)
{
	int64_t delay = MIN(FIRST_DELAY_NS << MIN(failures - 1, 16), LONGEST_DELAY_NS);

	if (push->until_ns && failures >= TRIES)
		return error_set(error, -EIO, "%s; gave up after %d tries, with all before %s sent",
				 error->message, TRIES, format_time(push->cursor.since_ns).text);
	/* Jitter, so that machines that lost their server do not all come back at once. */
	delay += (int64_t)(hash_u64((uint64_t)clock_ns(CLOCK_MONOTONIC)) % (uint64_t)(delay / 4));
	delay = MAX(delay, at_least_ns);
	log_warning("%s; trying again in %s", error->message,
		    format_duration((uint64_t)delay).text);
	return stop_sleep(push->stop_fd, delay);
}

/* While systemd recreates the socket, its permissions may be wrong for a moment. */
static bool is_transient(int code, unsigned int failures)
{
	return code == -ENOTCONN || code == -E2BIG || code == -EIO ||
	       (code == -EACCES && failures < TRIES);
}

/* Tries until it succeeds. A long stride across a gap gets -E2BIG back, to try a shorter one. */
static int fetch(struct push *push, int64_t until_ns, bool striding, struct profile *ret,
		 struct error *error)
{
	json_auto_t *query = json_deep_copy(push->query);
	/* The daemon forgets its cuts, so a cursor at one would lose the rest of that interval. */
	const struct profile_request request = {
		query,
		.labels = ORIGIN_LABELS | LABEL_BIT(LABEL_COMM),
		.whole_intervals = true,
	};

	if (json_put(query, "since_ns", json_integer(push->cursor.since_ns)) < 0 ||
	    json_put(query, "until_ns", json_integer(until_ns)) < 0)
		return -ENOMEM;
	for (unsigned int failures = 1;; failures++) {
		int r = profile_fetch(push->client, &request, ret, error);

		if (push->until_ns || (striding && r == -E2BIG) || !is_transient(r, failures))
			return r;
		r = back_off(push, failures, 0, error);
		if (r < 0)
			return r;
	}
}

/* Sends rows that have one origin, and returns the last verdict. */
static int send_rows(struct push *push, const struct profile *whole, struct sample *rows,
		     size_t count, struct error *error)
{
	const struct origin origin = origin_of(whole, rows);
	const char *name = *origin.container ? origin.container : origin.unit;
	struct figure time = format_time(whole->slices.items[0].start_ns);
	struct profile part = *whole;
	struct retry retry = { 0 };
	unsigned int failures = 0;
	int r;

	part.samples.items = rows;
	part.samples.count = count;
	while ((r = receiver_send(&push->server, &part, &retry, error)) == VERDICT_LATER) {
		r = back_off(push, ++failures, retry.after_ns, error);
		if (r < 0)
			return r;
	}
	if (r == VERDICT_REFUSED)
		log_warning("skipped the profile of '%s' at %s: %s", name, time.text,
			    error->message);
	if (r == VERDICT_ACCEPTED && part.samples.count < count)
		log_warning(
			"the profile of '%s' at %s was too large, so %zu of its %zu stacks were merged into [other]",
			name, time.text, count - part.samples.count + 1, count);
	return r;
}

static int move_to(struct push *push, int64_t ns, struct error *error)
{
	push->cursor.since_ns = ns;
	push->cursor.until_ns = 0;
	return cursor_save(&push->cursor, error);
}

static int skip_too_old(struct push *push, int64_t step_end_ns, struct error *error)
{
	int64_t from = push->cursor.since_ns, young = clock_ns(CLOCK_REALTIME) - push->max_age_ns;
	int64_t to = MAX(step_end_ns, push->until_ns ? MIN(young, push->until_ns) : young);

	log_warning("skipped %s to %s as too old: %s", format_time(from).text, format_time(to).text,
		    error->message);
	push->too_old_ns += to - from;
	return move_to(push, to, error);
}

static int send_step(struct push *push, struct profile *profile, struct error *error)
{
	const struct profile_slice *slice = &profile->slices.items[0];
	struct sample *row = profile->samples.items,
		      *end = row ? row + profile->samples.count : NULL;
	struct cursor *cursor = &push->cursor;
	int r = 0;

	profile_sort_by_origin(profile);
	for (struct sample *next = row; row < end && r >= 0; row = next) {
		const struct origin origin = origin_of(profile, row);
		char key[sizeof(cursor->unit)];

		next = row + origin_sample_count(profile, row);
		/* No name holds a tab, so these keys are in the order of the rows. */
		snprintf(key, sizeof(key), "%s%s%s", origin.unit, *origin.container ? "\t" : "",
			 origin.container);
		if (cursor->until_ns && strcmp(key, cursor->unit) <= 0)
			continue;
		r = stop_sleep(push->stop_fd, 0);
		if (r == 0)
			r = send_rows(push, profile, row, (size_t)(next - row), error);
		if (r == VERDICT_TOO_OLD)
			return skip_too_old(push, slice->end_ns, error);
		if (r < 0)
			return r;
		*(r == VERDICT_ACCEPTED ? &push->sent : &push->refused) += 1;
		cursor->until_ns = slice->end_ns;
		snprintf(cursor->unit, sizeof(cursor->unit), "%s", key);
		r = next < end ? cursor_save(cursor, error) : 0;
	}
	if (r < 0)
		return r;
	cursor->sent_ns = slice->end_ns;
	return move_to(push, slice->end_ns, error);
}

/* A roll-up has merged sent samples with unsent ones, so that interval cannot go at all. */
static int skip_merged(struct push *push, struct error *error)
{
	__cleanup(profile_free) struct profile merged = { 0 };
	int64_t end_ns = push->cursor.since_ns;
	int r = fetch(push, end_ns + 1, false, &merged, error);

	if (r < 0)
		return r;
	end_ns = merged.slices.count ? merged.slices.items[0].end_ns : end_ns + 1;
	log_warning("skipped %s to %s, which the store has rolled up with what was already sent",
		    format_time(push->cursor.since_ns).text, format_time(end_ns).text);
	return move_to(push, end_ns, error);
}

int push_stored_until(struct client *client, int64_t *ret_ns, struct error *error)
{
	json_auto_t *status = NULL;
	int r = client_call(client, "io.profd.daemon.Status", NULL, &status, error);

	*ret_ns = MAX(json_i64(json_object_get(status, "store"), "until_ns"), 1);
	*ret_ns = MAX(*ret_ns, json_i64(status, "spooled_until_ns"));
	if (client_socket(client) && !json_flag(status, "collecting"))
		*ret_ns = clock_ns(CLOCK_REALTIME);
	return r;
}

/*
 * Waits until a whole step after the cursor is stored, and gives the end of what is. A cursor
 * inside the interval that is still open would lose the rest of it once that is stored whole.
 */
static int wait_for_step(struct push *push, int64_t *ret_end_ns, struct error *error)
{
	int64_t due = push->cursor.since_ns + push->step_ns;
	int r = stop_sleep(push->stop_fd, MIN(due - clock_ns(CLOCK_REALTIME), push->step_ns));

	for (unsigned int failures = 0; r == 0;) {
		r = push_stored_until(push->client, ret_end_ns, error);
		if (r == 0 && *ret_end_ns >= due)
			return 0;
		failures = r < 0 ? failures + 1 : 0;
		if (r == 0)
			r = stop_sleep(push->stop_fd, MIN(push->step_ns, MAX_POLL_NS));
		else if (is_transient(r, failures))
			r = back_off(push, failures, 0, error);
	}
	return r;
}

int push_run(struct push *push, struct error *error)
{
	struct cursor *cursor = &push->cursor;
	int64_t stride = push->step_ns;
	int r = 0;

	client_on_wait(push->client, stop_asked, &push->stop_fd);
	while (r == 0 && (!push->until_ns || cursor->since_ns < push->until_ns)) {
		__cleanup(profile_free) struct profile profile = { 0 };
		bool striding = stride > push->step_ns;
		int64_t end = push->until_ns, until = cursor->since_ns + stride;
		const struct profile_slice *slice;

		r = end ? stop_sleep(push->stop_fd, 0) : wait_for_step(push, &end, error);
		if (r < 0)
			break;
		/* A follower includes a short remainder, to stop where an interval ends. */
		if (until > end || (!push->until_ns && end - until < push->step_ns))
			until = end;
		r = fetch(push, cursor->until_ns ? cursor->until_ns : until, striding, &profile,
			  error);
		if (r == -E2BIG && striding) { /* The stride reached far past the gap. */
			stride = push->step_ns;
			r = 0;
			continue;
		}
		if (r < 0)
			break;
		slice = profile.slices.count ? profile.slices.items : NULL;
		if (!slice) { /* A gap. Long ones are crossed in growing strides. */
			stride = MIN(stride * 2, NS_PER_DAY);
			r = move_to(push, until, error);
		} else if (striding) { /* The first data after the gap. */
			stride = push->step_ns;
			r = move_to(push, MAX(slice->start_ns, cursor->since_ns), error);
		} else if (slice->start_ns < cursor->sent_ns) {
			r = skip_merged(push, error);
		} else {
			r = send_step(push, &profile, error);
		}
	}
	client_on_wait(push->client, NULL, NULL);
	return r;
}

#include "daemon/collect/latency/target/tracepoints.h"

#include "daemon/collect/latency/target/spec.h"

#define TEXT_SLOT VALUE_NUMBERS

/* The two events of a pair. A single event is both. */
struct events {
	struct event_format enter, exit;
	char enter_name[EVENT_NAME_SIZE], exit_name[EVENT_NAME_SIZE];
};

static bool fires_in_task_only(const char *system)
{
	return matches_any(
		"btrfs ceph cifs compaction erofs ext4 f2fs fuse gfs2 jbd2 nfs nfs4 nfsd "
		"raw_syscalls syscalls vmscan xfs",
		system);
}

static const struct event_field *readable(const struct event_format *format, const char *name)
{
	const struct event_field *field = format_field(format, name);

	return field && field->location.kind != FIELD_NONE ? field : NULL;
}

static int no_field(const struct event_format *format, const char *event, const char *name,
		    struct error *error)
{
	char list[256] = "";
	size_t length = 0;

	if (format_field(format, name))
		return error_set(
			error, -ENOENT,
			"the field '%s' of %s is neither a number nor a string; choose another",
			name, event);
	for (size_t i = 0; i < format->count && length < sizeof(list); i++)
		length += (size_t)snprintf(list + length, sizeof(list) - length, "%s%s",
					   i ? ", " : "", format->field[i].name);
	return error_set(error, -ENOENT, "%s has no field '%s'; it has %s", event, name,
			 length ? list : "none");
}

static enum value_style style_of(const struct event_field *field)
{
	if (field->location.kind >= FIELD_CHARS)
		return VALUE_TEXT;
	if (field->is_device)
		return VALUE_MOUNT;
	return field->location.kind == FIELD_SIGNED ? VALUE_SIGNED : VALUE_UNSIGNED;
}

/* Keeps a field of either event, if there is room. Kernel pointers are never kept. */
static bool keep_value(const struct events *events, const char *name, bool is_label, bool shortened,
		       struct target *target)
{
	const struct event_field *early = readable(&events->enter, name);
	const struct event_field *field = early ?: readable(&events->exit, name);
	struct event_layout *layout = early ? &target->plan.enter : &target->plan.exit;
	struct value_names *values = &target->values;
	size_t slot = 0;

	if (!field || field->is_pointer)
		return false;
	for (size_t i = 0; i <= TEXT_SLOT; i++)
		if (streq(values->value[i].name, name))
			return true;
	while (slot < VALUE_NUMBERS && values->value[slot].style)
		slot++;
	if (style_of(field) == VALUE_TEXT && !shortened)
		slot = TEXT_SLOT;
	else if (slot == VALUE_NUMBERS)
		return false;
	if (values->value[slot].style)
		return false;
	*(slot == TEXT_SLOT ? &layout->text : &layout->number[slot]) = field->location;
	snprintf(values->value[slot].name, sizeof(values->value[slot].name), "%s", name);
	values->value[slot].style = style_of(field);
	target->plan.flags |= early ? PLAN_VALUES_AT_START : PLAN_VALUES_AT_END;
	values->labels |= (uint8_t)(is_label << slot);
	return true;
}

static bool is_text(const struct events *events, const char *name)
{
	const struct event_field *field =
		readable(&events->enter, name) ?: readable(&events->exit, name);

	return field && style_of(field) == VALUE_TEXT;
}

/* Only one string is kept whole, which is the last; the others are cut to seven bytes. */
static int keep_asked_fields(const struct events *events, const char *fields, struct target *target,
			     struct error *error)
{
	char list[SPEC_SIZE], *rest = list;
	const char *names[VALUE_NUMBERS + 1], *whole = NULL;
	size_t count = 0;

	snprintf(list, sizeof(list), "%s", fields);
	for (const char *name; *fields && (name = strsep(&rest, ","));) {
		if (!readable(&events->enter, name) && !readable(&events->exit, name))
			return no_field(&events->enter, events->enter_name, name, error);
		if (count == VALUE_NUMBERS)
			return error_set(error, -E2BIG,
					 "a probe keeps at most %d fields; name fewer",
					 VALUE_NUMBERS);
		names[count++] = name;
		whole = is_text(events, name) ? name : whole;
	}
	for (size_t i = 0; i < count; i++)
		if (!keep_value(events, names[i], true, names[i] != whole, target))
			return error_set(
				error, -EINVAL,
				"the field '%s' is a pointer, which is never shown; use it only in --key",
				names[i]);
	return 0;
}

/* A field with few values becomes a label. The others are shown only for single calls. */
static void keep_known_fields(const struct events *events, bool is_label, struct target *target)
{
	static const char *const few[] = { "dev", "s_dev", "order", "vec", "irq", "vector", NULL };
	static const char *const many[] = { "fileid", "ino",	  "i_ino",    "dir", "fh_hash",
					    "offset", "pos",	  "count",    "len", "nr_reclaimed",
					    "name",   "new_name", "filename", NULL };

	for (const char *const *name = is_label ? few : many; *name; name++)
		keep_value(events, *name, is_label, false, target);
}

static void choose_result(const struct event_format *format, struct event_layout *layout,
			  struct target *target)
{
	static const char *const names[] = { "error",  "ret", "err",	"retval",
					     "result", "rc",  "status", NULL };

	for (const char *const *name = names; *name; name++) {
		const struct event_field *field = readable(format, *name);

		if (!field || field->location.kind >= FIELD_CHARS || field->is_pointer)
			continue;
		layout->result = field->location;
		/* An errno in an unsigned field is still one. */
		if (field->location.size >= sizeof(int))
			layout->result.kind = FIELD_SIGNED;
		if (field->negated)
			target->plan.flags |= PLAN_NEGATED;
		return;
	}
}

static int add_key(const struct events *events, const char *enter_name, const char *exit_name,
		   struct target *target, struct error *error)
{
	const struct event_field *enter = readable(&events->enter, enter_name);
	const struct event_field *exit = readable(&events->exit, exit_name);
	size_t slot = 0;

	if (!enter)
		return no_field(&events->enter, events->enter_name, enter_name, error);
	if (!exit)
		return no_field(&events->exit, events->exit_name, exit_name, error);
	while (slot < KEY_FIELDS && target->plan.enter.key[slot].kind)
		slot++;
	if (slot == KEY_FIELDS)
		return error_set(error, -E2BIG, "a key has at most %d fields; name fewer",
				 KEY_FIELDS);
	target->plan.enter.key[slot] = enter->location;
	target->plan.exit.key[slot] = exit->location;
	/* An int may be widened in one event and not in the other. */
	if (enter->location.kind < FIELD_CHARS && exit->location.kind < FIELD_CHARS) {
		uint8_t size = MIN(enter->location.size, exit->location.size);

		target->plan.enter.key[slot] =
			(struct field_location){ enter->location.offset, size, FIELD_UNSIGNED };
		target->plan.exit.key[slot] =
			(struct field_location){ exit->location.offset, size, FIELD_UNSIGNED };
	}
	keep_value(events, enter_name, false, false, target);
	return 0;
}

static int add_asked_keys(const struct events *events, const char *keys, struct target *target,
			  struct error *error)
{
	char list[SPEC_SIZE], *rest = list;
	int r = 0;

	snprintf(list, sizeof(list), "%s", keys);
	for (char *exit; r == 0 && *keys && (exit = strsep(&rest, ","));) {
		const char *enter = strsep(&exit, "=");
		bool is_thread = streq(enter, "common_pid") || streq(enter, "thread") ||
				 (streq(enter, "tid") && !format_field(&events->enter, enter));

		if (is_thread && !exit)
			target->hook = HOOK_THREAD_PAIR;
		else
			r = add_key(events, enter, exit ?: enter, target, error);
	}
	return r;
}

/* A lookup's file id is not known at its start, so its directory identifies it. */
static int add_identifying_keys(const struct events *events, struct target *target,
				struct error *error)
{
	static const char *const names[][4] = { { "dev" }, { "dir", "fileid", "ino", "i_ino" } };
	int r = 0;

	for (size_t i = 0; r == 0 && i < ARRAY_SIZE(names); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(names[i]) && names[i][j]; j++) {
			const char *name = names[i][j];

			if (readable(&events->enter, name) && readable(&events->exit, name)) {
				r = add_key(events, name, name, target, error);
				break;
			}
		}
	}
	return r;
}

static int read_event(const struct catalog *catalog, const char *system, const char *event,
		      struct event_format *format, char *name, struct tracepoint *tracepoint,
		      struct error *error)
{
	int r = catalog_format(catalog, system, event, format, error);

	if (r < 0)
		return r;
	snprintf(name, EVENT_NAME_SIZE, "%s:%s", system, event);
	if (tracepoint_is_unsafe(system, event))
		return error_set(error, -EACCES,
				 "%s is unsafe to probe, since profd's own programs can fire it%s",
				 name, streq(system, "lock") ? "; use `profctl locks`" : "");
	tracepoint->id = format->id;
	snprintf(tracepoint->name, sizeof(tracepoint->name), "%s", event);
	return 0;
}

int tracepoints_resolve_pair(const struct pair *pair, const char *exit_system,
			     const struct catalog *catalog, struct target *target,
			     struct error *error)
{
	__autofree struct events *events = malloc(sizeof(*events));
	bool in_task_only = fires_in_task_only(pair->system) && fires_in_task_only(exit_system);
	int r;

	if (!events)
		return -ENOMEM;
	target->hook = pair->hook;
	target->has_raw =
		in_task_only && !streq(pair->system, "syscalls") && !streq(exit_system, "syscalls");
	r = read_event(catalog, pair->system, pair->enter, &events->enter, events->enter_name,
		       &target->enter, error);
	if (r == 0)
		r = read_event(catalog, exit_system, pair->exit, &events->exit, events->exit_name,
			       &target->exit, error);
	if (r == 0 && pair->fields)
		r = keep_asked_fields(events, pair->fields, target, error);
	if (r < 0)
		return r;
	keep_known_fields(events, true, target);
	r = pair->keys ? add_asked_keys(events, pair->keys, target, error)
		       : add_identifying_keys(events, target, error);
	keep_known_fields(events, false, target);
	choose_result(&events->exit, &target->plan.exit, target);
	if (target->hook == HOOK_THREAD_PAIR && !in_task_only)
		target->plan.flags |= PLAN_ANY_CONTEXT;
	return r;
}

int tracepoints_resolve_event(const char *system, const char *event, const struct catalog *catalog,
			      struct target *target, struct error *error)
{
	__autofree struct events *events = calloc(1, sizeof(*events));
	int r;

	if (!events)
		return -ENOMEM;
	target->hook = HOOK_EVENT;
	target->plan.flags = PLAN_COUNT;
	r = read_event(catalog, system, event, &events->enter, events->enter_name, &target->enter,
		       error);
	if (r < 0)
		return r;
	keep_known_fields(events, true, target);
	choose_result(&events->enter, &target->plan.enter, target);
	return 0;
}

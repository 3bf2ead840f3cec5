#include "daemon/collect/stacks/notices.h"

#define RUNTIMES_KEPT 1024

enum object_kind code_object_kind(uint64_t id)
{
	switch (id >> CODE_KIND_SHIFT) {
	case CODE_FILE:
		return OBJECT_FILE;
	case CODE_VDSO:
		return OBJECT_VDSO;
	case CODE_MANAGED:
		return OBJECT_SOURCE;
	default:
		return OBJECT_ANON;
	}
}

/* The parts come innermost first, and each has a NUL where the path has a slash. */
static void join_path(const char *names, size_t size, char *path)
{
	for (size_t at = 0; at < size;) {
		size_t length = strnlen(names + at, size - at - 1);
		char *part = path + size - at - length - 1;

		part[0] = '/';
		memcpy(part + 1, names + at, length);
		at += length + 1;
	}
	path[size] = '\0';
}

static void code_notice_from_record(const struct code_record *record, size_t size,
				    struct code_notice *ret)
{
	*ret = (struct code_notice){
		.mapping = { record->id, record->start, record->end, record->process_start_ns,
			     record->pid, record->own_pid, record->uid, record->gid,
			     record->mount_namespace, record->cgroup },
		.kind = code_object_kind(record->id),
	};
	if (ret->kind == OBJECT_VDSO)
		snprintf(ret->path, sizeof(ret->path), record->is_32_bit ? "[vdso32]" : "[vdso]");
	else
		join_path(record->names, size - offsetof(struct code_record, names), ret->path);
}

void notices_on_code(struct code_notices *notices, const struct code_record *record, size_t size)
{
	const struct collect_hooks *hooks = collect_hooks(notices->collect);
	const struct config *config = collect_config(notices->collect);
	uint64_t *announced = u64map_slot(&notices->announced, record->id);
	struct code_notice notice;

	if (announced && (*announced)++)
		return;
	code_notice_from_record(record, size, &notice);
	if (config->cpu.unwind && notice.kind != OBJECT_ANON && !record->is_32_bit)
		notice.wants_table =
			unwind_tables_use(notices->tables, record->id,
					  (uint32_t)(clock_ns(CLOCK_MONOTONIC) / config->interval));
	if (hooks->code_seen)
		hooks->code_seen(hooks->data, &notice);
}

void notices_on_runtime(struct code_notices *notices, const struct runtime_record *record)
{
	struct managed_code code = { record->id, record->file, record->base, record->stack_start };

	if (!u64map_find(&notices->runtime_index, code.id) &&
	    vec_push(&notices->runtimes, code) == 0)
		u64map_set(&notices->runtime_index, code.id, notices->runtimes.count - 1);
}

void notices_on_stack(const struct code_notices *notices, const struct stack_record *record)
{
	const struct collect_hooks *hooks = collect_hooks(notices->collect);
	const uint64_t *words = (const uint64_t *)record->word;

	for (size_t i = record->kernel_words; notices->runtime_index.count && i < record->words;
	     i++) {
		const uint64_t *index = words[i] >> CODE_KIND_SHIFT == CODE_MANAGED
						? u64map_find(&notices->runtime_index, words[i])
						: NULL;
		struct managed_notice notice = { .pid = (uint32_t)record->pid,
						 .words = words + i + 1 };

		if (!index)
			continue;
		notice.code = notices->runtimes.items[*index];
		for (; i + 2 < record->words && !(words[i + 1] >> 63); i += 2)
			notice.count++;
		hooks->frames_seen(hooks->data, &notice);
	}
}

void notices_free(struct code_notices *notices)
{
	u64map_free(&notices->announced);
	u64map_free(&notices->runtime_index);
	vec_free(&notices->runtimes);
}

/* A stack of the old epoch may still be on its way, so its runtime stays unless there are many. */
void notices_end_epoch(struct code_notices *notices)
{
	if (notices->runtimes.count > RUNTIMES_KEPT)
		notices_free(notices);
	u64map_free(&notices->announced);
}

/* Sets the symbols stage up, and reports on it. */
#include "daemon/symbols/symbols.h"

#include <pthread.h>
#include <signal.h>

#include "daemon/symbols/inlines.h"
#include "daemon/symbols/state.h"
#include "lib/file.h"

#define USUAL_INLINE_CACHE_BYTES (16 * MIB)

DEFINE_CLEANUP(struct symbols *, symbols_free)

static int start_threads(struct symbols *symbols, const struct config *config)
{
	size_t threads = CLAMP(config_scale(config, POOL_THREADS_MAX), 2, POOL_THREADS_MAX);
	sigset_t all, before;
	int r;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	r = kernel_new(&symbols->hooks, helpers_cancel_fd(symbols->helpers), &symbols->kernel);
	if (r == 0)
		r = jit_new(symbols->helpers, &symbols->jit);
	if (r == 0)
		r = helper_pool_new(symbols->helpers, threads, &symbols->pool);
	if (r == 0)
		r = runtimes_new(config, &symbols->hooks, symbols->helpers, symbols->pool,
				 &symbols->runtimes);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (r < 0)
		return r;
	symbols->files = files_new(config, &symbols->hooks, helpers_settings(symbols->helpers),
				   symbols->pool);
	return symbols->files ? 0 : -ENOMEM;
}

int symbols_new(const struct config *config, const struct symbols_hooks *hooks,
		struct symbols **ret, struct error *error)
{
	__cleanup(symbols_freep) struct symbols *symbols = calloc(1, sizeof(*symbols));
	int r = symbols ? helpers_new(config, &symbols->helpers) : -ENOMEM;

	if (r == 0) {
		symbols->inlines = inline_cache_new(config_scale(config, USUAL_INLINE_CACHE_BYTES));
		r = symbols->inlines ? 0 : -ENOMEM;
	}
	if (r == 0 && hooks)
		symbols->hooks = *hooks;
	if (r == 0 && !config->no_collect) {
		if (file_read_line("/proc/sys/kernel/random/boot_id", symbols->boot_id,
				   sizeof(symbols->boot_id)) < 0)
			snprintf(symbols->boot_id, sizeof(symbols->boot_id), "%" PRIx64,
				 clock_ns(CLOCK_REALTIME));
		r = start_threads(symbols, config);
	}
	if (r < 0)
		return error_set(error, r, "cannot set up the naming of frames: %s", strerror(-r));
	*ret = TAKE(symbols);
	return 0;
}

void symbols_stop(struct symbols *symbols)
{
	if (!symbols || !symbols->helpers)
		return;
	helpers_cancel(symbols->helpers);
	helper_pool_stop(symbols->pool);
	runtimes_stop(symbols->runtimes);
	kernel_stop(symbols->kernel);
}

void symbols_free(struct symbols *symbols)
{
	if (!symbols)
		return;
	symbols_stop(symbols);
	runtimes_free(symbols->runtimes);
	files_free(symbols->files);
	free(symbols->pool);
	jit_free(symbols->jit);
	kernel_free(symbols->kernel);
	inline_cache_free(symbols->inlines);
	helpers_free(symbols->helpers);
	free(symbols);
}

void symbols_code_seen(struct symbols *symbols, const struct code_notice *notice)
{
	if (notice->kind == OBJECT_FILE || notice->kind == OBJECT_VDSO)
		files_seen(symbols->files, notice);
	else if (notice->kind == OBJECT_ANON)
		jit_seen(symbols->jit, &notice->mapping);
	runtimes_code_seen(symbols->runtimes, notice);
}

void symbols_frames_seen(struct symbols *symbols, const struct managed_notice *notice)
{
	runtimes_frames_seen(symbols->runtimes, notice);
}

static void name_container(void *argument, struct helper *helper)
{
	struct helper_call call = HELPER_CALL(HELPER_CONTAINER_NAME);
	struct container_lookup *lookup = argument;

	call.request.container = lookup->ref;
	lookup->done(lookup, helper_call(helper, &call) == 0 ? call.reply.name : NULL);
}

bool symbols_name_container(struct symbols *symbols, struct container_lookup *lookup)
{
	return helper_pool_post(symbols->pool, true, name_container, lookup);
}

static void find_command(void *argument, struct helper *helper)
{
	struct helper_call call = HELPER_CALL(HELPER_FIND_COMMAND);
	struct command_lookup *lookup = argument;

	call.request.mapping = lookup->process;
	memcpy(call.request.path, lookup->path, sizeof(lookup->path));
	lookup->done(lookup, helper_call(helper, &call) == 0 ? call.reply.name : NULL);
}

bool symbols_find_command(struct symbols *symbols, struct command_lookup *lookup)
{
	return helper_pool_post(symbols->pool, true, find_command, lookup);
}

int symbols_kernel_name(struct symbols *symbols, uint64_t address, char *name, size_t size,
			uint64_t *ret_offset)
{
	return symbols->kernel
		       ? kernel_name_address(symbols->kernel, address, name, size, ret_offset)
		       : -ENOENT;
}

bool symbols_frame_in_section(struct symbols *symbols, const struct dict *dict, uint32_t frame,
			      const char *section)
{
	const struct frame *it = dict_frame(dict, frame);

	return symbols->kernel && it->symbol &&
	       skip_prefix(dict_string(dict, dict_object(dict, it->object)->key), KERNEL_PREFIX) &&
	       kernel_in_section(symbols->kernel, it->offset, section);
}

int symbols_recheck(struct symbols *symbols, const char *object_key, const char *path)
{
	struct file_key key;

	if (!symbols->files || !file_key_of_object(object_key, &key))
		return 0;
	return files_recheck(symbols->files, &key, path);
}

int symbols_status(struct symbols *symbols, json_t *status)
{
	struct helpers_usage usage = helpers_usage(symbols->helpers);
	struct kernel_status kernel = { 0 };
	struct files_status files = { 0 };

	if (symbols->files) {
		kernel = kernel_status(symbols->kernel);
		files = files_status(symbols->files);
	}
	return json_put(
		status, "symbols",
		json_pack("{s:s*, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o}", "problem",
			  kernel.hidden ? problem_remedy(PROBLEM_HIDDEN) : NULL, "files",
			  (json_int_t)files.known, "files_pending", (json_int_t)files.queued,
			  "files_failed", (json_int_t)files.failed, "helpers",
			  (json_int_t)usage.running, "helpers_stuck", (json_int_t)usage.stuck,
			  "helpers_abandoned", (json_int_t)usage.abandoned, "kernel_bytes",
			  (json_int_t)kernel.bytes, "kallsyms_reads", (json_int_t)kernel.reads,
			  "runtimes",
			  symbols->runtimes ? runtimes_status(symbols->runtimes) : json_array()));
}

void symbols_usage(struct symbols *symbols, uint64_t *ret_rss_bytes, uint64_t *ret_cpu_ns)
{
	struct helpers_usage usage = helpers_usage(symbols->helpers);

	if (symbols->runtimes)
		runtimes_add_usage(symbols->runtimes, &usage);
	*ret_rss_bytes = usage.rss_bytes;
	*ret_cpu_ns = usage.cpu_ns;
}

/* The operations that fill the cache. */
#include <sys/inotify.h>
#include <sys/mman.h>

#include "daemon/symbols/cache.h"
#include "daemon/symbols/helper/opener.h"
#include "daemon/symbols/parse/list.h"
#include "daemon/symbols/parse/names.h"
#include "daemon/symbols/unwind/table.h"
#include "lib/file.h"

enum {
	FD_OUT,
	FD_CODE,
	FD_DEBUG,
	FD_NAMES /* For a job that makes both tables. */
};

static int write_unwind_table(Elf *code, Elf *debug, int out_fd)
{
	int r = unwind_table_write(code, debug, out_fd);

	return r == -ENODATA ? fd_write_all(out_fd, NO_UNWIND_TABLE, strlen(NO_UNWIND_TABLE)) : r;
}

static int make_unwind_table(const struct sandbox_job *job)
{
	Elf *code = elf_from_fd(job->fds[FD_CODE]);

	return code ? write_unwind_table(code, elf_from_fd(job->fds[FD_DEBUG]), job->fds[FD_OUT])
		    : HELPER_NOT_ELF;
}

static int make_names(const struct sandbox_job *job)
{
	__cleanup(symbol_list_free) struct symbol_list derived = { 0 };
	Elf *code = elf_from_fd(job->fds[FD_CODE]), *debug = elf_from_fd(job->fds[FD_DEBUG]);
	const struct file_key *key = job->argument;

	/* If this fails, the names that the file does have are still of use. */
	if (code && !debug && !elf_section_bytes(code, ".symtab").size)
		unwind_list_derived(code, &derived);
	return names_write(code, debug, strtoull(key->bias, NULL, 16), &derived, job->fds[FD_OUT]);
}

static int write_table(const struct opener *opener, const struct file_key *key,
		       enum cache_kind kind, const struct binary *code, int debug_fd, int out_fd)
{
	struct sandbox_job job = {
		.run = kind == CACHE_UNWIND ? make_unwind_table : make_names,
		.argument = key,
		.fds = { [FD_OUT] = out_fd, [FD_CODE] = code->fd, [FD_DEBUG] = debug_fd },
		.output_bytes = CACHE_TABLE_MAX(opener->settings.cache_bytes),
	};
	int r = sandbox_run(&opener->sandbox, &job);

	return code->fd >= 0 && binary_changed(code) ? HELPER_GONE : r;
}

/* Makes a table unless the cache has it. -ENOSPC if the cache cannot be written. */
static int cache_table(struct opener *opener, const struct file_key *key, enum cache_kind kind,
		       const struct binary *code, int debug_fd)
{
	const char *state_dir = opener->settings.state_dir;
	__cleanup(cache_draft_discard) struct cache_draft draft = { 0 };
	int64_t r;

	if (cache_has(state_dir, key, kind))
		return 0;
	if (cache_draft_open(state_dir, &draft) < 0)
		return -ENOSPC;
	r = write_table(opener, key, kind, code, debug_fd, draft.fd);
	if (r < 0)
		return r == -EDQUOT ? -ENOSPC : (int)r;
	r = cache_draft_commit(&draft, state_dir, key, kind);
	if (r < 0)
		return -ENOSPC;
	opener->reply.cached_bytes += r;
	return 0;
}

static void send_table(int fd)
{
	opener_report(&(struct helper_reply){ .kind = REPLY_TABLE }, fd);
}

/* False if the cache has no sound table for the key. */
static bool send_table_of(const struct opener *opener, const struct file_key *key)
{
	__autoclose int fd = cache_open(opener->settings.state_dir, key, CACHE_UNWIND);

	if (fd < 0 && fd != -ENODATA)
		return false;
	send_table(fd);
	return true;
}

/* A table that was made without the debug file will do: its missing rows were derived. */
static bool send_cached_table(const struct opener *opener, struct file_key key)
{
	if (key.variant[0] && send_table_of(opener, &key))
		return true;
	key.variant[0] = '\0';
	return send_table_of(opener, &key);
}

/* On a full disk the table is made in memory, so that stacks are whole all the same. */
static int load_unwind_table(struct opener *opener, const struct file_key *key,
			     const struct binary *code, int debug_fd)
{
	__autoclose int fd = -1;
	int r;

	if (send_table_of(opener, key))
		return 0;
	r = cache_table(opener, key, CACHE_UNWIND, code, debug_fd);
	if (r == 0 && send_table_of(opener, key))
		return 0;
	if (r == -ENOSPC) {
		fd = memfd_create("table", MFD_CLOEXEC);
		r = write_table(opener, key, CACHE_UNWIND, code, debug_fd, fd);
	}
	send_table(r < 0 ? -1 : fd);
	return r;
}

static bool may_have_debug_file(const struct elf_facts *facts)
{
	return !facts->has_symtab || facts->debuglink[0];
}

static struct file_key key_of(const struct binary *code)
{
	struct file_key key = { 0 };

	memcpy(key.build_id, code->facts.build_id, sizeof(key.build_id));
	memcpy(key.digest, code->digest, sizeof(key.digest));
	if (code->facts.has_bias)
		snprintf(key.bias, sizeof(key.bias), "%" PRIx64, code->facts.bias);
	return key;
}

static bool is_public(const struct binary *code, const char *path)
{
	struct stat status;
	__autoclose int fd = open_regular(&credentials_anybody, code->root_fd, path, true, &status);

	return fd >= 0;
}

static void report_improved(const struct file_key *key)
{
	opener_report(&(struct helper_reply){ REPLY_IMPROVED, .key = *key }, -1);
}

/* Leaves `debug` closed if there is none. One that is not for everyone becomes part of the key. */
static void open_debug_file(struct opener *opener, const struct binary *code, struct binary *debug,
			    struct file_key *key)
{
	const char *path = opener->request.path;

	/* All who run one file get the same names, and anybody could run this one. */
	if (is_public(code, path))
		opener->process = credentials_anybody;
	if (debug_find(opener, code, path, debug) < 0 || debug->shared)
		return;
	if (binary_digest(debug) == 0)
		memcpy(key->variant, debug->digest, sizeof(debug->digest));
	else
		binary_close(debug);
}

/* Makes what the cache lacks of a file's unwind table and its names. The latter may change the key.
 */
static int load_tables(struct opener *opener, const struct binary *code, bool needs_table,
		       bool needs_names)
{
	__cleanup(binary_close) struct binary debug = NO_BINARY;
	struct file_key *key = &opener->reply.key, debugged = *key;

	if ((needs_table || needs_names) && may_have_debug_file(&code->facts))
		open_debug_file(opener, code, &debug, &debugged);
	/* A file whose .eh_frame is broken may still have names. */
	if (needs_table && load_unwind_table(opener, &debugged, code, debug.fd) == HELPER_GONE)
		return HELPER_GONE;
	if (!needs_names)
		return 0;
	if (debug.fd < 0 || cache_table(opener, &debugged, CACHE_DEBUG, code, debug.fd) < 0)
		return cache_table(opener, key, CACHE_NAMES, code, -1);
	if (debug.shared)
		report_improved(key);
	*key = debugged;
	return 0;
}

/* Makes no tables if a debug file could give better ones. */
static int parse_small_file(Elf *code, struct elf_facts *facts, int unwind_fd, int names_fd)
{
	int r;

	elf_read_facts(code, facts);
	if (may_have_debug_file(facts))
		return 0;
	r = write_unwind_table(code, NULL, unwind_fd);
	return r < 0 ? r
		     : names_write(code, NULL, facts->has_bias ? facts->bias : 0,
				   &(struct symbol_list){ 0 }, names_fd);
}

static int examine_and_make_tables(const struct sandbox_job *job)
{
	Elf *code = elf_from_fd(job->fds[FD_CODE]);

	return code ? parse_small_file(code, job->result, job->fds[FD_OUT], job->fds[FD_NAMES])
		    : HELPER_NOT_ELF;
}

static bool put_table(struct opener *opener, const struct file_key *key, enum cache_kind kind,
		      const char *table, size_t size)
{
	int64_t bytes = cache_put(opener->settings.state_dir, key, kind, table, size);

	opener->reply.cached_bytes += MAX(bytes, 0);
	return bytes >= 0;
}

/* If this fails, the table is made again in the usual way, which reports why. */
static void keep_table(struct opener *opener, const struct file_key *key, enum cache_kind kind,
		       int fd)
{
	__autofree char *table = NULL;
	size_t size;

	if (fd_read_all(fd, SMALL_TABLE_BYTES, &table, &size) == 0 && size)
		put_table(opener, key, kind, table, size);
}

/*
 * Test suites and `configure` run small programs that are new each time. One parser then does the
 * work of three, and leaves both tables in the cache.
 */
static int examine_small_file(struct opener *opener, struct binary *code)
{
	__autoclose int unwind_fd = memfd_create("unwind", MFD_CLOEXEC);
	__autoclose int names_fd = memfd_create("names", MFD_CLOEXEC);
	struct sandbox_job job = {
		.run = examine_and_make_tables,
		.fds = { [FD_OUT] = unwind_fd,
			 [FD_CODE] = code->fd,
			 [FD_DEBUG] = -1,
			 [FD_NAMES] = names_fd },
		.output_bytes = CACHE_TABLE_MAX(opener->settings.cache_bytes),
	};
	struct file_key key;

	if (binary_examine_with(opener, code, job) < 0 || binary_changed(code))
		return binary_examine(opener, code);
	key = key_of(code);
	keep_table(opener, &key, CACHE_UNWIND, unwind_fd);
	keep_table(opener, &key, CACHE_NAMES, names_fd);
	return 0;
}

/*
 * For a long series of such programs, not even that parser is started. The key is then this one
 * file's, and the unwind table, which will seldom be needed again, is not cached. False if the file
 * must be read in the usual way.
 */
static bool load_with_reused_parser(struct opener *opener, struct binary *code)
{
	__cleanup(small_tables_free) struct small_tables tables = { 0 };
	const struct code_mapping *mapping = &opener->request.mapping;
	__autoclose int unwind_fd = -1;
	struct file_key key;

	if (!code->by_process || !reused_parser_admits(&opener->reused, mapping, code->fd) ||
	    reused_parser_run(&opener->reused, &opener->sandbox, parse_small_file, code->fd,
			      &tables) < 0 ||
	    !tables.names_size || binary_changed(code))
		return false;
	binary_set_facts(code, &tables.facts);
	key = key_of(code);
	snprintf(key.variant, sizeof(key.variant), "%016" PRIx64, mapping->id);
	unwind_fd = memfd_create("unwind", MFD_CLOEXEC);
	if (fd_write_all(unwind_fd, tables.unwind, tables.unwind_size) < 0 ||
	    !put_table(opener, &key, CACHE_NAMES, tables.names, tables.names_size))
		return false;
	opener->reply_fd = take_fd(&unwind_fd);
	opener->reply.key = key;
	return true;
}

int opener_load(struct opener *opener)
{
	__cleanup(binary_close) struct binary code = NO_BINARY;
	const struct helper_request *request = &opener->request;
	struct file_key *key = &opener->reply.key;
	bool has_names = request->key.digest[0], is_small_and_new;
	int r;

	if (has_names && send_cached_table(opener, request->key))
		return 0;
	r = binary_open_mapped(request, opener->fds[0], &code);
	if (r < 0)
		return r;
	is_small_and_new = !has_names && request->wants_table &&
			   (uint64_t)code.status.st_size <= SMALL_FILE_BYTES;
	if (is_small_and_new && load_with_reused_parser(opener, &code))
		return 0;
	r = is_small_and_new ? examine_small_file(opener, &code) : binary_examine(opener, &code);
	if (r < 0)
		return r;
	*key = key_of(&code);
	return load_tables(opener, &code, request->wants_table && !send_cached_table(opener, *key),
			   !has_names && !cache_has(opener->settings.state_dir, key, CACHE_DEBUG));
}

/*
 * `code` need not be open. The key is that of every copy of the binary, so the debug file must be
 * root's, and one that everyone may read.
 */
static int recheck(struct opener *opener, const struct file_key *key, struct binary *code,
		   const char *path)
{
	__cleanup(binary_close) struct binary debug = NO_BINARY;
	int r;

	if (code->fd < 0 && !key->bias[0])
		return HELPER_GONE;
	memcpy(code->facts.build_id, key->build_id, sizeof(key->build_id));
	opener->process = credentials_anybody;
	r = debug_find(opener, code, path, &debug);
	if (r < 0)
		return r;
	if (!debug.shared && debug.status.st_uid != 0)
		return -EPERM;
	r = cache_table(opener, key, code->fd < 0 ? CACHE_HISTORY : CACHE_DEBUG, code, debug.fd);
	if (r == 0)
		report_improved(key);
	return r;
}

/* The request names no process, so no container's root is searched. */
int opener_recheck(struct opener *opener)
{
	__cleanup(binary_close) struct binary code = NO_BINARY;
	const struct helper_request *request = &opener->request;

	if (binary_open_keyed(request, &code) == 0 && binary_examine(opener, &code) < 0)
		code.facts = (struct elf_facts){ 0 };
	return recheck(opener, &request->key, &code, request->path);
}

/* Watches the directories of debug files by build id, or the nearest above them that exists. */
static void watch(int inotify_fd, const char *directory)
{
	const uint32_t events = IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE | IN_ONLYDIR;
	char path[PATH_MAX + 32], *slash;
	int length = snprintf(path, sizeof(path), "%s/.build-id", directory);

	if (inotify_add_watch(inotify_fd, path, events) >= 0) {
		for (unsigned int i = 0; i <= UINT8_MAX; i++) {
			snprintf(path + length, sizeof(path) - length, "/%02x", i);
			inotify_add_watch(inotify_fd, path, events);
		}
		return;
	}
	while ((slash = strrchr(path, '/')) && slash != path) {
		*slash = '\0';
		if (inotify_add_watch(inotify_fd, path, events & ~IN_CLOSE_WRITE) >= 0)
			return;
	}
}

static void sweep_one(void *data, const struct file_key *key)
{
	struct opener *opener = data;
	struct binary code = NO_BINARY;

	if (key->build_id[0])
		recheck(opener, key, &code, "");
}

int opener_sweep(struct opener *opener)
{
	char directory[PATH_MAX];

	for (size_t at = 0; debug_next_directory(&opener->settings, &at, directory);)
		watch(opener->fds[0], directory);
	return cache_list(opener->settings.state_dir, CACHE_NAMES, sweep_one, opener);
}

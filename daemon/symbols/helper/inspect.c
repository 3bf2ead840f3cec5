/* The operations that answer a query's or a probe's question. */
#include "daemon/symbols/cache.h"
#include "daemon/symbols/code/exits.h"
#include "daemon/symbols/helper/opener.h"
#include "daemon/symbols/parse/lines.h"
#include "daemon/symbols/parse/names.h"
#include "include/arch.h"
#include "lib/file.h"
#include "lib/intern.h"

/* DWARF is often compressed, and libdw unpacks all of it. */
#define DWARF_GROWTH 8
#define DWARF_EXTRA_MAX (4 * GIB)

enum {
	FD_CODE,
	FD_DEBUG,
	FD_SHARED,
	FD_QUESTIONS,
	FD_ANSWERS
};

/* A file and its debug file. Either may be missing. */
struct file_pair {
	struct binary code, debug;
};

#define NO_FILES                                                                                   \
	{                                                                                          \
		NO_BINARY, NO_BINARY                                                               \
	}

static void file_pair_close(struct file_pair *pair)
{
	binary_close(&pair->code);
	binary_close(&pair->debug);
}

/* Runs a parser on the open file and, where it has no symbols of its own, its debug file. */
static int parse_symbols(const struct opener *opener, struct file_pair *pair,
			 struct sandbox_job *job)
{
	int r = binary_examine(opener, &pair->code);

	if (r < 0)
		return r;
	if (!pair->code.facts.has_symtab || pair->code.facts.debuglink[0])
		debug_find(opener, &pair->code, opener->request.path, &pair->debug);
	job->argument = job->argument ?: &opener->request;
	job->fds[FD_CODE] = pair->code.fd;
	job->fds[FD_DEBUG] = pair->debug.fd;
	return sandbox_run(&opener->sandbox, job);
}

struct exits_question {
	const char *name;
	struct decoder *decoder;
};

static int find_exits(const struct sandbox_job *job)
{
	const struct exits_question *question = job->argument;
	Elf *code = elf_from_fd(job->fds[FD_CODE]), *debug = elf_from_fd(job->fds[FD_DEBUG]);
	__cleanup(code_image_free) struct code_image image = { 0 };
	uint64_t offset;
	int r = code ? names_find_function(code, debug, question->name, &offset) : HELPER_NOT_ELF;

	if (r == 0)
		r = code_image_read(&image, code, debug, question->decoder);
	return r < 0 ? r : exits_find(&image, offset, job->result);
}

/* A parser may not load a library, so the opener makes the decoder. */
int opener_find_function(struct opener *opener)
{
	__cleanup(file_pair_close) struct file_pair pair = NO_FILES;
	__cleanup(decoder_freep) struct decoder *decoder = NULL;
	struct exits_question question = { .name = opener->request.name };
	struct function_exits exits = { 0 };
	struct sandbox_job job = { find_exits, &question, .result = &exits,
				   .result_size = sizeof(exits) };
	Elf32_Ehdr header; /* It begins as a 64-bit one does. */
	int r;

	pair.code.fd = take_fd(&opener->fds[0]);
	if (fstat(pair.code.fd, &pair.code.status) < 0 ||
	    pread(pair.code.fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return HELPER_NOT_ELF;
	if (header.e_machine != ARCH_ELF_MACHINE &&
	    (header.e_machine != EM_386 || ARCH_ELF_MACHINE != EM_X86_64))
		return -EOPNOTSUPP;
	r = decoder_new(header.e_machine, &decoder, &(struct error){ 0 });
	question.decoder = decoder;
	if (r == 0)
		r = parse_symbols(opener, &pair, &job);
	return fd_write_all(opener->fds[1], &exits, sizeof(exits)) < 0 ? -ENOMEM : r;
}

static int function_at(const struct sandbox_job *job)
{
	const struct helper_request *request = job->argument;

	return names_function_at(elf_from_fd(job->fds[FD_CODE]), elf_from_fd(job->fds[FD_DEBUG]),
				 request->offset, job->result);
}

/* The opener copies the bytes itself, so that no parser can make them up. */
int opener_read_function(struct opener *opener)
{
	__cleanup(file_pair_close) struct file_pair pair = NO_FILES;
	struct function_extent extent = { 0 };
	struct sandbox_job job = { .run = function_at,
				   .result = &extent,
				   .result_size = sizeof(extent) };
	__autofree char *bytes = NULL;
	int r = binary_open_keyed(&opener->request, &pair.code);

	if (r == 0)
		r = parse_symbols(opener, &pair, &job);
	if (r < 0)
		return r;
	if (!extent.size || extent.size > FUNCTION_MAX_BYTES)
		return -EFBIG;
	bytes = malloc(extent.size);
	if (!bytes)
		return -ENOMEM;
	if (pread(pair.code.fd, bytes, extent.size, (off_t)extent.offset) != (ssize_t)extent.size ||
	    binary_changed(&pair.code))
		return HELPER_GONE;
	opener->reply.value = extent.address;
	opener->reply.machine = extent.machine;
	opener->reply.names_hidden =
		file_key_has_debug_file(&opener->request.key) && pair.debug.fd < 0;
	return fd_write_all(opener->fds[0], bytes, extent.size);
}

struct lines_job {
	const struct helper_request *request;
	bool split;	      /* FD_SHARED has split DWARF. */
	const char *dwo_path; /* As for lines_answer_split(). */
};

static int answer_lines(const struct sandbox_job *job)
{
	const struct lines_job *asked = job->argument;
	const struct helper_request *request = asked->request;
	__cleanup(records_free) struct records questions = { 0 };
	__cleanup(bytes_free) struct bytes answers = { 0 };
	struct lines_source source = {
		.base = FROM_FILE_START,
		.code = elf_from_fd(job->fds[FD_CODE]),
		.bias = strtoull(request->key.bias, NULL, 16),
		.dwarf = elf_from_fd(job->fds[FD_DEBUG]),
		.shared = elf_from_fd(job->fds[FD_SHARED]),
	};
	int r = records_read(job->fds[FD_QUESTIONS], RECORDS_MAX_BYTES, &questions);

	if (request->operation == HELPER_KERNEL_LINES)
		source.base = request->name[0] ? FROM_FUNCTION : FROM_KERNEL_TEXT;
	if (r == 0 && asked->split)
		r = lines_answer_split(&source, asked->dwo_path, &questions, &answers);
	else if (r == 0 && questions.list.count)
		r = (request->only_inlined ? lines_answer_inlined
					   : lines_answer)(&source, &questions, &answers);
	return r < 0 ? r : records_write(&answers, job->fds[FD_ANSWERS]);
}

/* Who chose the paths in some DWARF. Those in a container say nothing of the host's files. */
static uid_t author_of(const struct binary *code, const struct binary *dwarf,
		       const struct binary *shared)
{
	if (code->root_fd >= 0 && !is_host_root(code->root_fd))
		return credentials_anybody.uid;
	if (shared->fd >= 0 && shared->status.st_uid &&
	    shared->status.st_uid != dwarf->status.st_uid)
		return credentials_anybody.uid;
	return dwarf->status.st_uid;
}

static uint64_t room_for_dwarf(const struct binary *file)
{
	return MIN((uint64_t)file->status.st_size, DWARF_EXTRA_MAX / DWARF_GROWTH) * DWARF_GROWTH;
}

/* Adds the answers of one file of split DWARF. False if there is no such file. */
static bool parse_split_file(const struct opener *opener, const struct binary *code,
			     const char *dwo_path, struct sandbox_job job)
{
	__cleanup(binary_close) struct binary split = NO_BINARY;

	if (debug_find_split(opener, code, dwo_path, &split) < 0)
		return false;
	job.argument = &(struct lines_job){ &opener->request, true, dwo_path };
	job.fds[FD_SHARED] = split.fd;
	job.extra_bytes += room_for_dwarf(&split);
	sandbox_run(&opener->sandbox, &job); /* If it fails, its questions stay unanswered. */
	return true;
}

/* Reads the files of split DWARF that the answers so far name. */
static int parse_split_files(const struct opener *opener, const struct binary *code,
			     const struct sandbox_job *job)
{
	__cleanup(records_free) struct records answers = { 0 };
	__cleanup(intern_free) struct intern paths = { 0 };
	int r = records_read(job->fds[FD_ANSWERS], RECORDS_MAX_BYTES, &answers);

	vec_foreach(answer, &answers.list)
		if (answer->number == IN_SPLIT_UNIT &&
		    intern_add(&paths, answer->file, strlen(answer->file)) < 0)
			return -ENOMEM;
	if (intern_count(&paths) && !parse_split_file(opener, code, NULL, *job))
		for (size_t i = 0; i < intern_count(&paths); i++)
			parse_split_file(opener, code, intern_data(&paths, i), *job);
	return r;
}

static int parse_lines(struct opener *opener, const struct binary *code, const struct binary *dwarf)
{
	__cleanup(binary_close) struct binary shared = NO_BINARY;
	struct sandbox_job job = {
		.run = answer_lines,
		.argument = &(struct lines_job){ .request = &opener->request },
		.fds = { code->fd, dwarf->fd, -1, opener->fds[0], opener->fds[1] },
		.extra_bytes = room_for_dwarf(dwarf),
	};
	int r;

	if (!dwarf->facts.has_dwarf)
		return -ENODATA;
	if (debug_find_shared(opener, dwarf, code->root_fd, &shared) == 0)
		job.fds[FD_SHARED] = shared.fd;
	opener->reply.value = author_of(code, dwarf, &shared);
	r = sandbox_run(&opener->sandbox, &job);
	return r == 0 && opener->request.only_inlined ? parse_split_files(opener, code, &job) : r;
}

static bool had_debug_file(const struct opener *opener)
{
	const struct file_key *key = &opener->request.key;
	const char *state_dir = opener->settings.state_dir;

	return file_key_has_debug_file(key) ||
	       (state_dir[0] && cache_has(state_dir, key, CACHE_DEBUG));
}

int opener_source_lines(struct opener *opener)
{
	__cleanup(file_pair_close) struct file_pair pair = NO_FILES;
	const struct helper_request *request = &opener->request;
	struct binary *code = &pair.code;
	int opened = binary_open_keyed(request, code), r = 0;

	if (opened == 0)
		r = binary_examine(opener, code);
	else if (request->key.bias[0])
		memcpy(code->facts.build_id, request->key.build_id, BUILD_ID_SIZE);
	if (r < 0)
		return r;
	if (code->facts.has_dwarf)
		return parse_lines(opener, code, code);
	if (debug_find(opener, code, request->path, &pair.debug) == 0)
		return parse_lines(opener, code, &pair.debug);
	if (opened < 0)
		return opened;
	if (!had_debug_file(opener))
		return -ENODATA;
	return request->asker.uid ? -EACCES : HELPER_GONE;
}

int opener_kernel_lines(struct opener *opener)
{
	__cleanup(file_pair_close) struct file_pair pair = NO_FILES;
	int r = debug_find_kernel(opener, &pair.debug);

	return r < 0 ? r : parse_lines(opener, &pair.code, &pair.debug);
}

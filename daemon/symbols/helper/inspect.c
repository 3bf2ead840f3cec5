/* The operations that answer a query's or a probe's question. */
#include "daemon/symbols/code/exits.h"
#include "daemon/symbols/helper/opener.h"
#include "daemon/symbols/parse/lines.h"
#include "daemon/symbols/parse/names.h"
#include "lib/file.h"

/* DWARF is often compressed, and libdw unpacks all of it. */
#define DWARF_GROWTH 6
#define DWARF_EXTRA_MAX (4 * GIB)

enum {
	FD_CODE,
	FD_DEBUG,
	FD_SHARED,
	FD_QUESTIONS,
	FD_ANSWERS
};

/* A file and its debug file. Either may be missing. */
struct subject {
	struct binary code, debug;
};

#define NO_SUBJECT                                                                                 \
	{                                                                                          \
		NO_BINARY, NO_BINARY                                                               \
	}

static void subject_close(struct subject *subject)
{
	binary_close(&subject->code);
	binary_close(&subject->debug);
}

/* Runs a parser on the open file and, where it has no symbols of its own, its debug file. */
static int parse_symbols(const struct opener *opener, struct subject *subject,
			 struct sandbox_job *job)
{
	int r = binary_examine(opener, &subject->code);

	if (r < 0)
		return r;
	if (!subject->code.facts.has_symtab || subject->code.facts.debuglink[0])
		debug_find(opener, &subject->code, opener->request.path, &subject->debug);
	job->argument = job->argument ?: &opener->request;
	job->fds[FD_CODE] = subject->code.fd;
	job->fds[FD_DEBUG] = subject->debug.fd;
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
	__cleanup(subject_close) struct subject subject = NO_SUBJECT;
	__cleanup(decoder_freep) struct decoder *decoder = NULL;
	struct exits_question question = { .name = opener->request.name };
	struct function_exits exits = { 0 };
	struct sandbox_job job = { find_exits, &question, .result = &exits,
				   .result_size = sizeof(exits) };
	Elf32_Ehdr header; /* It begins as a 64-bit one does. */
	int r;

	subject.code.fd = take_fd(&opener->fds[0]);
	if (fstat(subject.code.fd, &subject.code.status) < 0 ||
	    pread(subject.code.fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return HELPER_NOT_ELF;
	r = decoder_new(header.e_machine, &decoder, &(struct error){ 0 });
	question.decoder = decoder;
	if (r == 0)
		r = parse_symbols(opener, &subject, &job);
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
	__cleanup(subject_close) struct subject subject = NO_SUBJECT;
	struct function_extent extent = { 0 };
	struct sandbox_job job = { .run = function_at,
				   .result = &extent,
				   .result_size = sizeof(extent) };
	__autofree char *bytes = NULL;
	int r = binary_open_keyed(&opener->request, &subject.code);

	if (r == 0)
		r = parse_symbols(opener, &subject, &job);
	if (r < 0)
		return r;
	if (!extent.size || extent.size > FUNCTION_MAX_BYTES)
		return -EFBIG;
	bytes = malloc(extent.size);
	if (!bytes)
		return -ENOMEM;
	if (pread(subject.code.fd, bytes, extent.size, (off_t)extent.offset) !=
		    (ssize_t)extent.size ||
	    binary_changed(&subject.code))
		return HELPER_GONE;
	opener->reply.value = extent.address;
	opener->reply.machine = extent.machine;
	return fd_write_all(opener->fds[0], bytes, extent.size);
}

static int answer_lines(const struct sandbox_job *job)
{
	const struct helper_request *request = job->argument;
	__cleanup(interview_free) struct interview interview = { 0 };
	struct lines_source source = {
		.anchor = request->operation == HELPER_SOURCE_LINES ? ANCHOR_SEGMENTS
			  : request->name[0]			    ? ANCHOR_FUNCTIONS
								    : ANCHOR_KERNEL_TEXT,
		.code = elf_from_fd(job->fds[FD_CODE]),
		.bias = strtoull(request->key.bias, NULL, 16),
		.dwarf_fd = job->fds[FD_DEBUG],
		.shared_fd = job->fds[FD_SHARED],
	};
	int r = interview_read(&interview, job->fds[FD_QUESTIONS]);

	return r ?: lines_answer(&source, &interview) ?: records_write(&interview.answers, job->fds[FD_ANSWERS]);
}

static int parse_lines(const struct opener *opener, const struct binary *code,
		       const struct binary *dwarf)
{
	__cleanup(binary_close) struct binary shared = NO_BINARY;
	struct sandbox_job job = {
		.run = answer_lines,
		.argument = &opener->request,
		.fds = { code->fd, dwarf->fd, -1, opener->fds[0], opener->fds[1] },
		.extra_bytes =
			MIN((uint64_t)dwarf->status.st_size, DWARF_EXTRA_MAX / DWARF_GROWTH) *
			DWARF_GROWTH,
	};

	if (!dwarf->facts.has_dwarf)
		return -ENODATA;
	if (debug_find_shared(opener, dwarf, code->root_fd, &shared) == 0)
		job.fds[FD_SHARED] = shared.fd;
	return sandbox_run(&opener->sandbox, &job);
}

int opener_source_lines(struct opener *opener)
{
	__cleanup(subject_close) struct subject subject = NO_SUBJECT;
	const struct helper_request *request = &opener->request;
	struct binary *code = &subject.code;
	int r = 0;

	if (binary_open_keyed(request, code) == 0)
		r = binary_examine(opener, code);
	else if (request->key.bias[0])
		memcpy(code->facts.build_id, request->key.build_id, BUILD_ID_SIZE);
	if (r < 0)
		return r;
	if (code->facts.has_dwarf)
		return parse_lines(opener, code, code);
	r = debug_find(opener, code, request->path, &subject.debug);
	return r < 0 ? r : parse_lines(opener, code, &subject.debug);
}

int opener_kernel_lines(struct opener *opener)
{
	__cleanup(subject_close) struct subject subject = NO_SUBJECT;
	const struct helper_request *request = &opener->request;
	int r = debug_find_kernel(opener, request->key.build_id, request->name, &subject.debug);

	return r < 0 ? r : parse_lines(opener, &subject.code, &subject.debug);
}

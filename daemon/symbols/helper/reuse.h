/*
 * One parser for a series of small files, such as the programs that a test suite builds and runs.
 * Starting a parser takes several times as long as reading such a file.
 *
 * A file that took this parser over could falsify the tables of the files after it. So a parser
 * gets only files that whoever ran the first could have overwritten anyway, and its tables must
 * serve no other file, not even a copy.
 */
#pragma once

#include "daemon/model/code.h"
#include "daemon/symbols/helper/sandbox.h"
#include "daemon/symbols/parse/elf.h"

/* Up to this size, a file's tables take less time to make than a parser takes to start. */
#define SMALL_FILE_BYTES (256 * KIB)
#define SMALL_TABLE_BYTES (4 * SMALL_FILE_BYTES)

/* Runs in the parser. It may write nothing. */
typedef int (*small_parse_fn)(Elf *code, struct elf_facts *facts, int unwind_fd, int names_fd);

enum reuse_fd {
	REUSE_SOCKET,
	REUSE_CODE,
	REUSE_UNWIND,
	REUSE_NAMES,
	REUSE_FD_COUNT
};

/* Zeroed, it has met no file. */
struct reused_parser {
	struct code_mapping origin; /* The process that ran the last file of the series. */
	unsigned int files;	    /* In the series so far. */
	pid_t pid;		    /* 0 if it is not running. */
	int fds[REUSE_FD_COUNT];
};

/* What the parser made of a file. None of it is trusted. */
struct small_tables {
	struct elf_facts facts;
	size_t unwind_size, names_size;
	char *unwind, *names;
};

/*
 * Counts a small file, which was opened through the mounts of the process that ran it. True if it
 * may go to reused_parser_run(). The first few of a series may not, so their tables serve all.
 */
bool reused_parser_admits(struct reused_parser *parser, const struct code_mapping *process, int fd);
/* Zero *ret and give it __cleanup(small_tables_free). `parse` must be the same in each call. */
int reused_parser_run(struct reused_parser *parser, const struct sandbox *sandbox,
		      small_parse_fn parse, int fd, struct small_tables *ret);
void small_tables_free(struct small_tables *tables);
/* Ends the parser unless `fd` has something to read within a second. */
void reused_parser_stop_if_idle(struct reused_parser *parser, int fd);
void reused_parser_stop(struct reused_parser *parser);

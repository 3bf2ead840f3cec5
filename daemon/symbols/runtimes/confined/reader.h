/* The two jobs that run confined: recognising a runtime's file, and naming a process's frames. */
#pragma once

#include "daemon/symbols/runtimes/confined/runtime.h"

/* NULL if the kind is not valid. */
const struct runtime_ops *runtime_of_kind(uint64_t kind);
/* `ret->layout.kind` is RUNTIME_NONE if the file is no runtime. */
void runtime_inspect(Elf *elf, struct runtime_build *ret);
/* Answers one question. */
void runtime_answer(struct target *target, const struct runtime_build *build,
		    const struct reader_question *question, struct reader_answer *ret);
/* Serves the daemon (protocol.h) until it hangs up. */
int runtime_serve(int socket, int memory_fd);

/* What the frames of languages tell about a sample. */
#pragma once

#include "daemon/model/interval.h"

/* Whether a stack has managed frames, and all of them have names. */
bool has_language_frames(const struct dict *dict, uint32_t stack);
/* For a frame of a runtime's own, the managed function with a file that led to it; else itself. */
uint32_t language_caller(const struct dict *dict, uint32_t stack, uint32_t frame);
/* Sets LABEL_RUNTIME from the innermost frame that is a language's or its runtime's. */
void enrich_languages(struct interval *interval);

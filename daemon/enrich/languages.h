/* Says which language each sample belongs to. */
#pragma once

#include "daemon/model/interval.h"

/* Sets LABEL_RUNTIME from the innermost frame that is a language's or its runtime's. */
void enrich_languages(struct interval *interval);

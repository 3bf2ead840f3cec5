/* Libraries that few commands need are opened when they are used, which keeps starts quick. */
#pragma once

#include <dlfcn.h>

#include "lib/error.h"

/* The library stays open. `package` is what to install if it is missing. */
static inline int library_open(const char *soname, const char *package, struct error *error)
{
	if (dlopen(soname, RTLD_NOW | RTLD_GLOBAL))
		return 0;
	return error_set(error, -ENOPKG, "cannot load %s; install the package %s", soname, package);
}

/* Stands for a function of a library that is open: `LIBRARY(curl_easy_init)()`. */
#define LIBRARY(function) ((__typeof__(function) *)dlsym(RTLD_DEFAULT, #function))

# Linters. Each C file leaves a stamp, so a second run checks only what changed.

CLANG_FORMAT ?= clang-format
CLANG_TIDY ?= clang-tidy

# Lazy, so that other targets do not pay for the search.
LINT_FILES = $(patsubst ./%,%,$(or $(FILES),$(shell find $(wildcard .ci bpf cli daemon debian docs \
	include lib packaging scripts systemd tests) -type f ! -path '*/corpus/*' ! -path '*/node_modules/*' \
	! -path '*/__pycache__/*' ! -path 'debian/*/*/*')))
C_FILES = $(filter %.c %.h,$(LINT_FILES))
# Kernel modules compile only against a kernel's own headers.
TIDY_FILES = $(shell grep -L '<linux/module.h>' $(filter %.c,$(C_FILES)) </dev/null | grep '\.c$$')
# $(call scripts_in,REGEX): the files whose #! line names such an interpreter.
scripts_in = $(shell awk '/^$(HASH)!.*[\/ ]($(1))( |$$)/ { print FILENAME } { nextfile }' \
	$(LINT_FILES) </dev/null)
HASH := \#
SHELL_FILES = $(sort $(filter %.sh %.bash,$(LINT_FILES)) $(call scripts_in,sh|bash))
PYTHON_FILES = $(filter-out tests/%,$(sort $(filter %.py,$(LINT_FILES)) $(call scripts_in,python3)))
TS_CONFIGS = $(if $(filter cli/%.js,$(LINT_FILES)),$(call find,cli,%/tsconfig.json))

TIDY_ARM64 = $(if $(and $(findstring /arch/arm64/,$<),$(filter x86,$(NATIVE_ARCH))), \
	--target=aarch64-linux-gnu --sysroot=$(shell scripts/sysroot arm64))
TIDY_CFLAGS = $(if $(filter %.bpf.c,$<),$(BPF_CFLAGS),-std=gnu11 -O2 $(TIDY_ARM64) \
	$(filter-out $(FORTIFY),$(ALL_CPPFLAGS)) \
	$(addprefix -isystem ,$(wildcard /usr/include/fuse3 /usr/include/python3.*)))
# A tenth of the analyzer's default effort for each function keeps the whole tree within minutes.
TIDY_LIMITS := -Xclang -analyzer-config -Xclang max-nodes=20000

.PHONY: lint lint-all lint-includes lint-shell lint-python lint-js format

lint: ## check formatting, static analysis, scripts and the direction of includes
	$(Q)scripts/install-deps build lint
	$(Q)$(MAKE) $(PARALLEL) --keep-going --output-sync lint-all

lint-all: lint-includes lint-shell lint-python lint-js
ifneq ($(filter lint-all,$(MAKECMDGOALS)),)
lint-all: $(C_FILES:%=$(BUILD)/lint/%.format) $(TIDY_FILES:%=$(BUILD)/lint/%.tidy)
$(patsubst %,$(BUILD)/lint/%.tidy,$(filter daemon/collect/%,$(TIDY_FILES))): | $(SKELETONS)
-include $(call find,$(BUILD)/lint,%.d)
endif

$(BUILD)/lint/%.format: % .clang-format
	$(Q)$(CLANG_FORMAT) --dry-run --Werror --ferror-limit=3 $<
	$(Q)mkdir -p $(@D) && touch $@

$(BUILD)/lint/%.tidy: % .clang-tidy tests/.clang-tidy | $(BUILD)/version.h
	$(call say,TIDY,$<)
	$(Q)$(CLANG) $(TIDY_CFLAGS) -w -M -MP -MT $@ -MF $@.d $<
	$(Q)$(CLANG_TIDY) --quiet $< -- $(TIDY_CFLAGS) $(TIDY_LIMITS) -fno-caret-diagnostics
	$(Q)touch $@

lint-includes:
	$(Q)scripts/check-includes

lint-shell:
	$(Q)$(if $(SHELL_FILES),shellcheck --external-sources $(SHELL_FILES),:)

lint-python:
	$(Q)$(if $(PYTHON_FILES),mypy --strict --scripts-are-modules --no-error-summary \
		--cache-dir=$(BUILD)/lint/mypy $(PYTHON_FILES),:)

lint-js:
	$(Q)$(foreach config,$(TS_CONFIGS),tsc --allowJs --checkJs --noEmit -p $(config) &&) :

format: ## reformat the C sources
	$(Q)$(if $(C_FILES),$(CLANG_FORMAT) -i $(C_FILES),:)

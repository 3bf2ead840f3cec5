# The parts of the man pages that come from elsewhere, and the rest of what a user reads.

DOCDIR ?= $(DATADIR)/doc/profd
BASH_COMPLETION ?= $(DATADIR)/bash-completion/completions/profctl
ZSH_COMPLETION ?= $(DATADIR)/zsh/site-functions/_profctl
DOC_FILES := README.md $(wildcard docs/*.md docs/internals/*.md docs/images/* docs/examples/*)
SAMPLE_CONFIG := $(DOCDIR)/docs/examples/profd.conf

$(BUILD)/manual-commands: $(call objects,docs/man/commands.c) $(CLI_OBJECTS) $(LIB_OBJECTS)
	$(call say,LINK)
	$(Q)$(CC) $(ALL_LDFLAGS) $^ $(CLI_LDLIBS) $(LDLIBS) -o $@

MANUAL_COMMANDS := $(BUILD)$(if $(CROSS),/native)/manual-commands
$(BUILD)/man/profctl.1: docs/man/profctl.1.scd $(MANUAL_COMMANDS)
	$(call say,MAN)
	$(Q)$(MANUAL_COMMANDS) >$@.commands
	$(Q)$(SCDOC) <$< | sed -e '/^@COMMANDS@/{r $@.commands' -e 'd}' >$@

$(BUILD)/man/profd.conf.5: docs/man/profd.conf.5.scd systemd/profd.conf
	$(call say,MAN)
	$(Q)sed -n '/^\[profd\]/,$$p' systemd/profd.conf >$@.sample
	$(Q)sed -e '/^@SAMPLE@/{r $@.sample' -e 'd}' $< | $(SCDOC) >$@

.PHONY: install-manual
install: install-manual
INSTALLED += $(addprefix $(DOCDIR)/,$(DOC_FILES)) $(SAMPLE_CONFIG) $(BASH_COMPLETION) $(ZSH_COMPLETION)

install-manual:
	$(Q)$(foreach file,$(DOC_FILES),$(INSTALL) -Dm644 $(file) "$(DESTDIR)$(DOCDIR)/$(file)" &&) :
	$(Q)$(INSTALL) -Dm644 systemd/profd.conf "$(DESTDIR)$(SAMPLE_CONFIG)"
	$(Q)$(INSTALL) -Dm644 cli/completion/profctl.bash "$(DESTDIR)$(BASH_COMPLETION)"
	$(Q)$(INSTALL) -Dm644 cli/completion/_profctl "$(DESTDIR)$(ZSH_COMPLETION)"

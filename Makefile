# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build

.PHONY: module run test mutations stress bench clean help

module: ## build build/kdir/sluice.ko against KDIR (the default target)
	mkdir -p build/kdir
	$(MAKE) -C $(KDIR) M=$(CURDIR) MO=$(CURDIR)/build/kdir modules

run: ## send 64 MiB through sluice in a guest with Debian's kernel
	@qemu/run --kernel stock -- python3 qemu/demo.py

test: ## run all lints and tests, or only SUITE=name
	@SLUICE_TEST=1 qemu/test $(SUITE)

mutations: ## put each historical fault back, and see its own test fail
	@qemu/test mutations

stress: ## have 32 threads make a million posts on a queue of 7
	@qemu/test stress

bench: ## measure sluice beside other transports; options go in ARGS
	@qemu/bench $(ARGS)

clean: ## remove build/; the cached build root and kernels stay
	rm -rf build

help: ## list these targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 11

# `make run` compiles the model to a library, links a C program with it, and trains.
# Once model.h and libmodel.a exist, a C compiler is all that it takes.

here := $(dir $(lastword $(MAKEFILE_LIST)))
TOPOS_COMPILE ?= $(firstword $(wildcard $(here)../../build/bin/topos-compile) topos-compile)
DATASET ?= /usr/share/datasets/fashion-mnist
EPOCHS ?= 15
CFLAGS ?= -std=c11 -O2 -Wall

data := $(foreach set,train t10k,$(set)-images-idx3-ubyte $(set)-labels-idx1-ubyte)

train: $(here)train.c model.h libmodel.a
	$(CC) $(CFLAGS) -I. $< libmodel.a -lm -o $@

model.h libmodel.a &: $(here)model.mlir
	$(TOPOS_COMPILE) $< --entry=step,predict --prefix=model_ -o libmodel.a --header=model.h

%-ubyte: $(DATASET)/%-ubyte.gz
	gzip -dc $< > $@

run: train $(data)
	./train $(EPOCHS)

.PHONY: run
.DELETE_ON_ERROR:

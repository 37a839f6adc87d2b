# The convolutional network in examples/, and the peers of it and of attention. See docs/beyond.md.

.PHONY: bench-cnn bench-attention

# The conv ladder is one unit. A file of your own in dev/conv/, or KERNEL=file, is linked beside it.
CONV_OWN_FILES := $(filter-out $(RUNGS_conv),$(wildcard dev/conv/*.cu))
CONV_OWN_OBJECTS := $(CONV_OWN_FILES:dev/%.cu=$(DEV)/own/%.o)
CNN_OBJECTS := $(BUILD)/train_cnn.o $(DEV)/gpu/conv.o $(CONV_OWN_OBJECTS) $(if $(KERNEL),$(DEV)/own/kernel.o)
CNN_SOURCES := examples/train_cnn.cu train_mlp.cu dev/conv/op.cuh dev/conv/reference.h $(wildcard mlpc/*)

train_cnn: $(BUILD)/train_cnn FORCE ## build the convolutional network's trainer
	@cmp -s $< $@ || { rm -f $@ && cp $< $@; }

# It uses none of fast/.
$(BUILD)/train_cnn.o: $(CNN_SOURCES) $(BUILD)/gpu.flags
	$(NVCC) $(filter-out -DFAST,$(GPU_FLAGS)) -c $< -o $@

$(CONV_OWN_OBJECTS): $(DEV)/own/%.o: dev/%.cu $(CHECKER) $(BUILD)/gpu.flags FORCE
	@$(RUN_CHECKER) object $@ $<

$(BUILD)/train_cnn.objects: FORCE
	$(call remember,echo $(CNN_OBJECTS))

$(BUILD)/train_cnn: $(CNN_OBJECTS) $(BUILD)/train_cnn.objects
	$(NVCC) $(GPU_FLAGS) $(CNN_OBJECTS) -o $@ $(GPU_LIBS)

$(BUILD)/test/cnn_on_host: $(CHECKER) $(DEV)/host/runtime.o FORCE
	@$(RUN_CHECKER) emulated $@ tests/programs/cnn_on_host.cu -DON_HOST

bench-cnn: data-if-missing ## train_cnn's network and recipe in PyTorch, with cuDNN and CUDA graphs (ARGS=--help)
	@$(PYTHON) -m tools.peers.cnn $(ARGS)

bench-attention: ## time PyTorch's attention on the shape that `make bench OP=attention` times
	@$(PYTHON) -m tools.peers.attention

test-programs: $(BUILD)/test/cnn_on_host $(if $(and $(NVCC),$(HAVE_GPU)),$(BUILD)/train_cnn)
lint-cuda: examples/train_cnn.cu.tidy

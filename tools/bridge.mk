# The bridge to PyTorch and Triton, in tools/bridge/. See docs/frameworks.md.

.PHONY: bridge bench-triton
BRIDGE := $(BUILD)/libmlpc.so
# A shared library needs position-independent code, so the ladders' units are compiled again.
BRIDGE_UNITS := $(patsubst %,$(BUILD)/bridge/%.o,$(filter matmul crossentropy,$(LADDER_UNITS)))
BRIDGE_COMPILE = mkdir -p $(@D) && $(NVCC) $(GPU_FLAGS) -Xcompiler=-fPIC -c $< -o $@

bridge: $(BRIDGE) ## build the matmul versions as a library for PyTorch; KERNEL=file takes your own

bench-triton: $(BRIDGE) ## check and time cross-entropy in Triton, beside CUDA and PyTorch
	@MLPC_LIBRARY=$< $(PYTHON) -m tools.bridge.bench

$(BUILD)/bridge/exports.o: tools/bridge/exports.cu train_mlp.cu $(HEADERS) $(BUILD)/gpu.flags
	$(BRIDGE_COMPILE)

$(BRIDGE_UNITS): $(BUILD)/bridge/%.o: $(DEV)/gpu/%.cu $(HEADERS) $(BUILD)/gpu.flags
	$(BRIDGE_COMPILE)

$(BRIDGE): $(BUILD)/bridge/exports.o $(BRIDGE_UNITS) $(OWN_OBJECTS) $(DEV)/selection.c
	$(NVCC) $(GPU_FLAGS) -shared $(filter %.o,$^) -o $@ $(GPU_LIBS)

test-programs: $(if $(and $(NVCC),$(HAVE_GPU)),$(BRIDGE))

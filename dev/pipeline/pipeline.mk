# The last ladder: the same kernels with different plumbing. See docs/pipeline.md.

.PHONY: pipeline pipeline-chart
PIPELINE_SOURCES := $(wildcard dev/pipeline/*.cu*) train_mlp.cu $(BUILD)/reference.o $(HEADERS) $(BUILD)/gpu.flags
PIPELINE_JSON = "$${JSON:-$(BUILD)/pipeline.json}"

pipeline: $(BUILD)/pipeline data-if-missing ## check and time the plumbing, from pageable copies to resident; JSON=file
	@$< data/mnist $(PIPELINE_JSON)

pipeline-chart: ## draw docs/images/pipeline.svg from the last `make pipeline`, or from JSON=file
	@$(PYTHON) -m dev.pipeline.chart $(PIPELINE_JSON) docs/images/pipeline.svg

$(BUILD)/pipeline: dev/pipeline/main.cu $(PIPELINE_SOURCES)
	$(NVCC) $(GPU_FLAGS) $< $(BUILD)/reference.o -o $@ $(GPU_LIBS)

$(BUILD)/test/pipeline: tests/planted_rungs.cu $(PIPELINE_SOURCES)
	@mkdir -p $(@D)
	$(NVCC) $(GPU_FLAGS) $< $(BUILD)/reference.o -o $@ $(GPU_LIBS)

test-programs: $(if $(and $(NVCC),$(HAVE_GPU)),$(BUILD)/test/pipeline)
lint-cuda: dev/pipeline/main.cu.tidy

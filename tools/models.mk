# Using a trained model: make predict, make report. docs/models.md describes both.

IMAGES ?=## the drawings, in `make predict`
MODEL ?=## a saved model, in `make predict` and `make report` (default: train one, once)
DATA ?= data/mnist## that model's data folder
MODEL_DATA := $(if $(filter data/mnist,$(DATA)),data-if-missing)

# Without MODEL, one is trained and kept: one for each data folder, made again when the training files change.
KEPT_MODEL := $(BUILD)/models/$(subst $() ,_,$(subst /,_,$(DATA))).safetensors
MODEL_TO_TRAIN := $(if $(MODEL),,$(KEPT_MODEL))
MODEL_ARGUMENTS := --model="$(or $(MODEL),$(KEPT_MODEL))" --data="$(DATA)"

ifneq ($(filter predict,$(MAKECMDGOALS)),)
ifeq ($(strip $(IMAGES)),)
$(error name the drawings: make predict IMAGES="a.png b.jpg")
endif
endif

.PHONY: predict report
predict: $(TRAINER) $(MODEL_TO_TRAIN) ## classify your drawings: IMAGES="a.png b.jpg"
	@$(PYTHON) -m tools.predict --trainer=$(TRAINER) $(MODEL_ARGUMENTS) -- $(IMAGES)

report: $(MODEL_TO_TRAIN) | $(MODEL_DATA) ## write report.html: curves, mistakes, weights and a pad to draw on
	@$(PYTHON) -m tools.report $(MODEL_ARGUMENTS)

$(KEPT_MODEL): $(wildcard $(DATA)/train-*-ubyte) | $(TRAINER) $(MODEL_DATA)
	@echo "Training a model once, to keep in $@ (MODEL=file uses your own)"
	@mkdir -p $(@D)
	./$(TRAINER) --recipe 99 --data "$(DATA)" --save $@ --log $(@:.safetensors=.csv)

"""The registry of serializable classes, by tag. A tag stays the same when its class is moved or renamed.

Loading instantiates only these classes. Changing a tag, a parameter or a `fitted_field` attribute needs a migration.
"""

from stresspipe.data.scale import Scale
from stresspipe.data.study import ResponseSpec
from stresspipe.factor import Factor
from stresspipe.models import (
    adjusted_baseline,
    baselines,
    blend,
    boosting,
    calibration,
    classical,
    conformal,
    distribution,
    multilayer,
    personalization,
    residual,
    stack,
    support_vectors,
    training,
    trees,
    tuning,
)
from stresspipe.models.forecasters import chaos_knn, daily_stack, lstm, mixture
from stresspipe.models.gaussian_process.regressor import ItemRegressor, ResponseGaussianProcess
from stresspipe.policies.prompts import PromptRates
from stresspipe.policies.thresholds import AlertRates, AlertReference
from stresspipe.serialization.provenance import Provenance
from stresspipe.steps import alignment, preparation, preprocessing, resampling, selection
from stresspipe.steps.features import (
    autoregressive,
    blocks,
    extraction,
    forecast_windows,
    label_features,
    physiology,
    routine,
)
from stresspipe.tasks import day_inputs, detection, forecasting, inputs
from stresspipe.tasks.targets import classification, receptivity, regression

CLASS_BY_TAG: dict[str, type[Factor]] = {
    # Provenance of the training data
    "provenance": Provenance,
    "alert_reference": AlertReference,
    "alert_rates": AlertRates,
    "asking_rates": PromptRates,
    "question": ResponseSpec,
    "scale": Scale,
    "feature_layout": inputs.FeatureLayout,
    # Tasks and targets
    "detection": detection.Detection,
    "forecasting": forecasting.Forecasting,
    "high_reports": classification.BinaryDetectionTarget,
    "high_days": classification.ClassForecastTarget,
    "receptivity": receptivity.ReceptivityTarget,
    "level_reports": regression.LevelDetectionTarget,
    "level_days": regression.LevelForecastTarget,
    "error_interval": conformal.ConformalInterval,
    "no_calibration": calibration.NoCalibration,
    "held_out_calibration": calibration.HeldOutCalibration,
    "decision": calibration.DecisionRule,
    # Samples and features
    "preprocessing": preprocessing.Preprocessing,
    "daily_levels": preprocessing.DailyLevels,
    "daily_windows": forecast_windows.DailyWindows,
    "embedding": forecast_windows.DelayEmbedding,
    "features": extraction.Features,
    "time_of_week": blocks.TimeOfWeek,
    "current": blocks.Current,
    "immediate_past": blocks.ImmediatePast,
    "day_windows": blocks.DayWindows,
    "sleep": blocks.Sleep,
    "physiology": physiology.Physiology,
    "routine": routine.Routine,
    "earlier_answers": autoregressive.ResponseHistory,
    "answer_filter": ResponseGaussianProcess,
    "item_index": ItemRegressor,
    "day_features": day_inputs.DayFeatures,
    # Preparation, selection, resampling and personalization
    "preparation": preparation.Preparation,
    "past_alignment": alignment.PastAlignment,
    "chain": selection.Chain,
    "variance": selection.Variance,
    "correlation": selection.Correlation,
    "lasso": selection.Lasso,
    "recursive_elimination": selection.RecursiveElimination,
    "tree_importance": selection.TreeImportance,
    "no_resampling": resampling.NoResampling,
    "random_resampling": resampling.RandomResampling,
    "within_people": resampling.WithinPeople,
    "smote_nc": resampling.SmoteNC,
    "learner": training.Learner,
    "generalised": personalization.Generalised,
    "fully_personal": personalization.FullyPersonal,
    "similar_user": personalization.SimilarUser,
    "multi_task": personalization.MultiTask,
    "worst_case": personalization.GroupDro,
    # Detection models
    "stack": stack.Stack,
    "stack_regressor": stack.StackRegressor,
    "curves": distribution.CumulativeLogit,
    "correction": residual.ResidualRegressor,
    "blend": blend.Blend,
    "blend_regressor": blend.BlendRegressor,
    "xgboost": boosting.XGBoost,
    "xgboost_regressor": boosting.XGBoostRegressor,
    "tuned_xgboost": tuning.TunedXGBoost,
    "tuned_xgboost_regressor": tuning.TunedXGBoostRegressor,
    "logistic": classical.Logistic,
    "linear_regressor": classical.LinearRegressor,
    "naive_bayes": classical.NaiveBayes,
    "nearest_neighbours": classical.NearestNeighbours,
    "nearest_neighbours_regressor": classical.NearestNeighboursRegressor,
    "mlp": multilayer.MultilayerPerceptron,
    "mlp_regressor": multilayer.MultilayerPerceptronRegressor,
    "support_vectors": support_vectors.SupportVectors,
    "support_vectors_regressor": support_vectors.SupportVectorsRegressor,
    "decision_tree": trees.DecisionTree,
    "decision_tree_regressor": trees.DecisionTreeRegressor,
    "random_forest": trees.RandomForest,
    "random_forest_regressor": trees.RandomForestRegressor,
    # Forecasters
    "chaos_neighbours": chaos_knn.ChaosNeighbours,
    "lstm": lstm.Lstm,
    "lstm_regressor": lstm.LstmRegressor,
    "chaos_lstm": lstm.ChaosLstm,
    "chaos_lstm_regressor": lstm.ChaosLstmRegressor,
    "daily_stack": daily_stack.DailyStack,
    "daily_stack_regressor": daily_stack.DailyStackRegressor,
    "pool": mixture.EwmaMixtureClassifier,
    "level_pool": mixture.EwmaMixtureRegressor,
    # Baselines
    "majority": baselines.ConstantBaseline,
    "person_mean": baselines.ExpandingMeanBaseline,
    "fading_mean": baselines.EwmaBaseline,
    "adjusted_mean": adjusted_baseline.AdjustedMeanBaseline,
    "window_size_regressor": adjusted_baseline.WindowSizeRegressor,
    "threshold_encoder": label_features.ThresholdEncoder,
    "shrunk_mean": baselines.ShrunkMeanBaseline,
    "mean_shrinkage": baselines.MeanShrinkage,
    "last_label": baselines.LastLabelBaseline,
    "last_answer": baselines.LastResponseBaseline,
    "timetable": baselines.ElapsedTimeBaseline,
    "persistence": baselines.PersistenceBaseline,
    "own_mode": baselines.ParticipantModeBaseline,
}
TAG_BY_CLASS = {factor_class: tag for tag, factor_class in CLASS_BY_TAG.items()}

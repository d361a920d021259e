"""The service over gRPC, with health checks and reflection."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeAlias

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from rondel_core.errors import FinishedError, InputError, RondelError
from rondel_core.orders import Badge
from rondel_core.people import OWNER, Command, Person, Role
from rondel_core.records import Checkpoint
from rondel_proto import codec, order_codec
from rondel_proto.connection import PING_MS
from rondel_proto.errors import code_of
from rondel_proto.v1 import labeling_pb2 as labeling
from rondel_proto.v1 import labeling_pb2_grpc, monitoring_pb2_grpc, training_pb2_grpc, working_pb2_grpc
from rondel_proto.v1 import monitoring_pb2 as monitoring
from rondel_proto.v1 import training_pb2 as training
from rondel_proto.v1 import working_pb2 as working
from rondel_services import validation
from rondel_services.auth import Access, bearer
from rondel_services.roster import Roster
from rondel_services.service import Service

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"

MAX_CALLS = 10_000

_ROLES = dict.fromkeys(
    ("ListRuns", "GetRun", "WatchRun", "DescribeRun", "ListReplicas", "ServerReflectionInfo"), Role.VIEWER
)
_ROLES |= dict.fromkeys(("Claim", "Renew", "SubmitLabels"), Role.LABELER)
_caller: ContextVar[Person] = ContextVar("caller")

_OPTIONS = (
    ("grpc.max_receive_message_length", codec.MAX_MESSAGE_BYTES),
    # Otherwise a second server could silently share the port.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", PING_MS // 2),
)


async def create_server(service: Service, access: Access) -> grpc.aio.Server:
    """A server with no port yet."""
    server = grpc.aio.server(interceptors=[_Boundary(access)], options=_OPTIONS, maximum_concurrent_rpcs=MAX_CALLS)
    labeling_pb2_grpc.add_LabelingServicer_to_server(_Labeling(service), server)
    training_pb2_grpc.add_TrainingServicer_to_server(_Training(service), server)
    monitoring_pb2_grpc.add_MonitoringServicer_to_server(_Monitoring(service), server)
    working_pb2_grpc.add_WorkingServicer_to_server(_Working(service), server)
    files = (labeling, training, monitoring, working)
    names = [one.full_name for file in files for one in file.DESCRIPTOR.services_by_name.values()]
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    for name in names:
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    return server


class _Boundary(grpc.aio.ServerInterceptor):
    """Checks the token before a request is read, and turns Rondel's errors into status codes after it."""

    def __init__(self, access: Access) -> None:
        self._access = access

    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        details: grpc.HandlerCallDetails,
    ) -> Any:
        handler = await continuation(details)
        if handler is None or details.method.startswith(f"/{health.SERVICE_NAME}/"):
            return handler
        try:
            token = bearer(str(dict(details.invocation_metadata or ()).get("authorization", "")))
            caller = await self._access.admit(token, _ROLES.get(details.method.rpartition("/")[2], Role.ADMIN))
        except RondelError as error:
            # As a stream, since gRPC would read the whole of a single message before calling its handler.
            return grpc.stream_stream_rpc_method_handler(partial(_refuse, error))
        kind = "_".join("stream" if s else "unary" for s in (handler.request_streaming, handler.response_streaming))
        call = getattr(handler, kind)

        async def reply(request: Any, context: Context) -> Any:
            async with _serving(caller, context):
                return await call(request, context)

        async def replies(request: Any, context: Context) -> AsyncIterator[Any]:
            async with _serving(caller, context):
                async for message in call(request, context):
                    yield message

        return handler._replace(**{kind: replies if handler.response_streaming else reply})


async def _refuse(error: RondelError, _: Any, context: Context) -> None:
    await context.abort(code_of(error), str(error)[:2000])


@asynccontextmanager
async def _serving(caller: Person, context: Context) -> AsyncIterator[None]:
    _caller.set(caller)
    try:
        yield
    except RondelError as error:
        await _refuse(error, None, context)


class _Servicer:
    def __init__(self, service: Service) -> None:
        self._service = service


class _Labeling(_Servicer, labeling_pb2_grpc.LabelingServicer):
    async def SubmitSteps(self, request: labeling.SubmitStepsRequest, context: Context) -> labeling.SubmitStepsResponse:
        proceed = await self._service.submit_steps(request.run_id, codec.decode_block(request))
        return labeling.SubmitStepsResponse(proceed=proceed)

    async def OfferFrames(self, request: labeling.OfferFramesRequest, context: Context) -> labeling.OfferFramesResponse:
        answers, proceed = await self._service.offer_frames(request.run_id, codec.decode_offer(request))
        return labeling.OfferFramesResponse(answers=map(codec.encode_answer, answers), proceed=proceed)

    async def Consult(self, request: labeling.ConsultRequest, context: Context) -> labeling.ConsultResponse:
        try:
            found = await self._service.consult(request.run_id, codec.decode_columns(request.queries))
        except FinishedError:
            return labeling.ConsultResponse(finished=True)
        labeler, answer = found or ("", {})
        return labeling.ConsultResponse(labeler=labeler, answer=codec.encode_columns(answer))

    async def Claim(self, request: labeling.ClaimRequest, context: Context) -> labeling.ClaimResponse:
        labeler = request.labeler if _caller.get().name == OWNER else _caller.get().name
        terms = (request.lease, request.limit, request.wait_seconds)
        try:
            claim = await self._service.claim(request.run_id, labeler, *terms, True, live=not request.queued_only)
        except FinishedError:
            return labeling.ClaimResponse(finished=True)
        if claim is None:
            return labeling.ClaimResponse()
        return labeling.ClaimResponse(queries=codec.encode_columns(claim.queries), lease_seconds=claim.seconds)

    async def Renew(self, request: labeling.RenewRequest, context: Context) -> labeling.RenewResponse:
        await self._service.renew(request.run_id, request.lease)
        return labeling.RenewResponse()

    async def SubmitLabels(
        self, request: labeling.SubmitLabelsRequest, context: Context
    ) -> labeling.SubmitLabelsResponse:
        actions, details = codec.decode_array(request.actions), codec.decode_columns(request.details)
        stored = await self._service.submit_labels(request.run_id, request.lease, actions, details=details)
        return labeling.SubmitLabelsResponse(labels=stored)


class _Training(_Servicer, training_pb2_grpc.TrainingServicer):
    async def ReadLabels(
        self, request: training.ReadLabelsRequest, context: Context
    ) -> AsyncIterator[training.ReadLabelsResponse]:
        async for block in self._service.read_labels(request.run_id, request.round, request.retractions):
            yield training.ReadLabelsResponse(labeled=codec.encode_columns(block))

    async def ReportProgress(
        self, request: training.ReportProgressRequest, context: Context
    ) -> training.ReportProgressResponse:
        await self._service.report_progress(request.run_id, request.progress)
        return training.ReportProgressResponse()

    async def PutCheckpoint(
        self, request_iterator: AsyncIterator[training.PutCheckpointRequest], context: Context
    ) -> training.PutCheckpointResponse:
        head, data = None, bytearray()
        async for message in request_iterator:
            head = head or message
            data += message.piece
            if max(head.size, len(data)) > codec.MAX_CHECKPOINT_BYTES:
                raise InputError(f"A checkpoint may take up to {codec.MAX_CHECKPOINT_BYTES:,} bytes.")
        if head is None or not data or len(data) != head.size:
            raise InputError(f"The checkpoint is incomplete: {len(data):,} bytes arrived.")
        held_out = head.held_out_loss if head.HasField("held_out_loss") else None
        checkpoint = Checkpoint(head.round, bytes(data), head.loss, head.novel_fraction, held_out)
        await self._service.put_checkpoint(head.run_id, checkpoint)
        return training.PutCheckpointResponse()

    async def GetCheckpoint(
        self, request: training.GetCheckpointRequest, context: Context
    ) -> AsyncIterator[training.GetCheckpointResponse]:
        for piece in codec.pieces(await self._service.get_checkpoint(request.run_id, request.round)):
            yield training.GetCheckpointResponse(piece=piece)


class _Monitoring(_Servicer, monitoring_pb2_grpc.MonitoringServicer):
    async def ListRuns(self, request: monitoring.ListRunsRequest, context: Context) -> monitoring.ListRunsResponse:
        return monitoring.ListRunsResponse(runs=map(codec.encode_status, await self._service.list_runs()))

    async def GetRun(self, request: monitoring.GetRunRequest, context: Context) -> monitoring.RunStatus:
        return codec.encode_status(await self._service.status(request.run_id))

    async def WatchRun(
        self, request: monitoring.GetRunRequest, context: Context
    ) -> AsyncIterator[monitoring.RunStatus]:
        async for status in self._service.watch(request.run_id):
            yield codec.encode_status(status)

    async def Control(self, request: monitoring.ControlRequest, context: Context) -> monitoring.RunStatus:
        if request.command not in list(Command):
            raise InputError(f"The command must be one of {', '.join(Command)}.")
        return codec.encode_status(await self._service.control(request.run_id, Command(request.command)))

    async def DescribeRun(self, request: monitoring.GetRunRequest, context: Context) -> monitoring.DescribeRunResponse:
        run = (await self._service.served(request.run_id)).run
        return monitoring.DescribeRunResponse(
            environment=codec.encode_outline(run.outline),
            horizon=run.config.policy.horizon,
            claim_size=run.config.claim_size,
        )

    async def ListReplicas(
        self, request: monitoring.GetRunRequest, context: Context
    ) -> monitoring.ListReplicasResponse:
        found = await self._service.list_replicas(request.run_id)
        return monitoring.ListReplicasResponse(replicas=[monitoring.Replica(**dict(one)) for one in found])


class _Working(_Servicer, working_pb2_grpc.WorkingServicer):
    async def Join(self, request: working.JoinRequest, context: Context) -> working.JoinResponse:
        reception = self._service.reception_of(request.run_id)
        outline = codec.decode_outline(request.environment) if request.HasField("environment") else None
        labels_live = await reception.join(request.version, outline)
        config, ticket = reception.roster.config.model_dump_json(), reception.roster.ticket
        return working.JoinResponse(config=config, labels_live=labels_live, ticket=ticket)

    async def NextOrder(self, request: working.NextOrderRequest, context: Context) -> working.NextOrderResponse:
        roster, badge = self._identified(request.worker)
        try:
            task = await roster.next_order(badge, request.finished, order_codec.decode_outcome(request.outcome))
        except FinishedError:
            return working.NextOrderResponse(released=True)
        return order_codec.encode_order(task.id, task.order) if task else working.NextOrderResponse()

    async def Pulse(self, request: working.PulseRequest, context: Context) -> working.PulseResponse:
        roster, badge = self._identified(request.worker)
        hurry = await roster.pulse(badge, order_codec.decode_pulse(request))
        return working.PulseResponse(hurry=hurry)

    def _identified(self, message: working.Badge) -> tuple[Roster, Badge]:
        validation.check_badge(badge := order_codec.decode_badge(message))
        return self._service.reception_of(message.run_id).roster, badge
